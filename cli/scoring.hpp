// Running a model on images, and counting what it gets right.
#pragma once

#include <map>
#include <vector>

#include "io/datasets/data_set.hpp"
#include "io/models/model.hpp"

namespace specconv::cli {

struct Guess {
  std::int32_t label;
  double probability;
};

struct Scores {
  std::vector<Guess> guesses;  // one for each image
  std::int64_t correct = 0;
  double loss = 0;
  double seconds = 0;               // in the network alone
  std::vector<double> layer_times;  // empty unless asked for

  double accuracy() const {
    return static_cast<double>(correct) / static_cast<double>(guesses.size());
  }
};

// The guesses for the images of one class.
struct ConfusionRow {
  std::int64_t images = 0, correct = 0;
  std::map<std::int32_t, std::int64_t> guessed;

  std::int64_t count(std::size_t label) const;
  double accuracy() const { return static_cast<double>(correct) / static_cast<double>(images); }
};

struct Confusion {
  std::int32_t truth, guess;
  std::int64_t images;
};

// Where a network's time went.
struct Timings {
  struct Layer {
    std::string name, type, output, method;
    std::optional<double> seconds;  // none for a layer that is fused into another
  };

  std::int64_t parameters;
  std::vector<Layer> layers;
};

// A plan for inference on about so many images at a time.
io::Plan inference_plan(const io::Model& model, std::int64_t images, io::Engine engine);

enum class Odds {
  kShared,   // the classes' probabilities are the softmax of the logits
  kSeparate  // each "logit" is the logarithm of that class's own probability
};

// The likeliest classes first, and the earlier of equals.
std::vector<Guess> rank_classes(const io::Values& logits, std::int64_t first, std::int64_t classes,
                                std::int64_t top, Odds odds = Odds::kShared);

Scores score(const io::Network& network, const io::Values& weights, const io::Images& images,
             bool profile);

std::vector<ConfusionRow> confusion_matrix(const Scores& scores, const io::Images& images,
                                           std::size_t classes);
// The mean over the classes that have images, so that a rare one counts as much as any.
double balanced_accuracy(const std::vector<ConfusionRow>& matrix);
std::vector<Confusion> commonest_confusions(const std::vector<ConfusionRow>& matrix,
                                            std::size_t most);

// Such as "fft", "winograd/direct" for forward and gradients, "matrix product" or "fused".
std::string method_of(const io::Network& network, std::size_t layer);

Timings timings_of(const io::Network& network, const std::vector<double>& layer_times);

}  // namespace specconv::cli

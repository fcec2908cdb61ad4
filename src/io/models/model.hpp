// A trained network, and the files that hold one.
#pragma once

#include <cmath>
#include <optional>

#include "io/models/network.hpp"
#include "io/models/safetensors.hpp"
#include "io/training_record.hpp"

namespace specconv::io {

struct EpochScores {
  double train_loss = 0, train_accuracy = 0;
  double test_loss = NAN, test_accuracy = NAN, balanced_accuracy = NAN;  // NaN if not measured

  bool has_test() const { return !std::isnan(test_accuracy); }
};
nlohmann::json scores_json(const EpochScores& epoch);

// All that a run needs to go on as if it had never stopped. It holds no times, so that equal runs
// give equal files.
struct Run {
  Recipe recipe;
  std::int64_t seed = 0;
  Engine engine;
  std::int64_t threads = 1;
  std::int64_t data_fingerprint = 0;
  std::int64_t start_fingerprint = 0;  // of what --init gave, or 0
  DataRules data_rules = DataRules::kCurrent;
  std::int64_t step = 0;
  double epoch_loss = 0;  // summed over the images of the epoch so far
  std::int64_t epoch_correct = 0;
  std::vector<EpochScores> history;
  Values moments;

  bool is_finished() const { return std::ssize(history) >= recipe.epochs; }
  Plan training_plan(std::int64_t images, std::size_t frozen_layers = 0) const {
    return {.dtype = recipe.dtype,
            .training = true,
            .batch = std::min(recipe.batch, images),
            .engine = engine,
            .threads = static_cast<std::int32_t>(threads),
            .frozen_layers = static_cast<std::int64_t>(frozen_layers)};
  }
};

inline constexpr std::int64_t kMaxSeed = (std::int64_t{1} << 53) - 1;  // exact in any JSON reader

struct Model {
  Description description;  // resolved
  std::vector<std::string> class_names;
  Values weights;
  std::optional<Run> run;
  TrainingRecord record = {};
};

// A checkpoint, or the pure-C LeNet-5's model.dat.
Model load_model(const Path& path);
Model parse_model(std::string_view file);

std::string checkpoint_bytes(const Model& model);
bool is_checkpoint(const Safetensors& contents);

// A float32 constant of a graph, as a checkpoint holds it.
StoredTensor stored(const sc_tensor& constant);

// From PyTorch's tensors, which must be exactly those of the resolved description. A new head
// starts at zero, whatever they hold for it.
enum class Head { kStored, kNew };
Values weights_from_tensors(const Safetensors& contents, const Network& network,
                            Head head = Head::kStored);

inline constexpr std::size_t kClassicFileBytes = 51902 * sizeof(double);
Model parse_classic(std::string_view file);
std::string classic_bytes(const Model& model);
// LeNet-5's weights in the classic network, which ends in a ReLU, to be trained further.
Model as_classic(Model model);

// Defines NAME_description, NAME_classes, NAME_weights in float32, and NAME_parts for the
// algorithm. The name must be a C name.
std::string c_source(const Model& model, std::string_view name, sc_algorithm algorithm);
bool is_c_name(std::string_view name);

std::vector<std::string> numbered_classes(std::int64_t count);

}  // namespace specconv::io

#include "scoring.hpp"

#include <algorithm>
#include <cmath>
#include <specconv/specconv.hpp>

#include "console.hpp"
#include "io/error.hpp"

namespace specconv::cli {

std::int64_t ConfusionRow::count(std::size_t label) const {
  const auto found = guessed.find(static_cast<std::int32_t>(label));
  return found == guessed.end() ? 0 : found->second;
}

io::Plan inference_plan(const io::Model& model, std::int64_t images, io::Engine engine) {
  // Enough for a shard on each thread, and few enough for a layer's tensors to stay in cache.
  const std::int64_t batch =
      std::clamp<std::int64_t>(images, 1, std::int64_t{16} * host_machine().threads);
  return {model.weights.dtype(), false, batch, engine, 0};
}

std::vector<Guess> rank_classes(const io::Values& logits, std::int64_t first, std::int64_t classes,
                                std::int64_t top, Odds odds) {
  std::vector<Guess> guesses(classes);
  for (std::int32_t k = 0; k < classes; ++k) guesses[k] = {k, logits.get(first + k)};
  const auto kept = guesses.begin() + std::min(top, classes);
  std::partial_sort(guesses.begin(), kept, guesses.end(), [](const Guess& a, const Guess& b) {
    return a.probability != b.probability ? a.probability > b.probability : a.label < b.label;
  });
  const double largest = odds == Odds::kShared ? guesses[0].probability : 0;
  double total = 0;
  for (Guess& guess : guesses) total += guess.probability = std::exp(guess.probability - largest);
  guesses.erase(kept, guesses.end());
  for (Guess& guess : guesses) guess.probability /= odds == Odds::kShared ? total : 1;
  return guesses;
}

Scores score(const io::Network& network, const io::Values& weights, const io::Images& images,
             bool profile) {
  const std::int64_t classes = network.info().class_count;
  const std::int64_t piece = std::min<std::int64_t>(images.count(), 3072);
  io::Values logits(weights.dtype(), piece * classes);
  const sc_context context = network.context();
  Scores scores;
  sc_net_result result = SC_NET_RESULT_INIT;
  if (profile) {
    scores.layer_times.resize(network.description().layers.size());
    result.clock = seconds_now;
    result.layer_times = scores.layer_times.data();
  }
  for (std::int64_t first = 0; first < images.count(); first += piece) {
    sc_batch batch = SC_BATCH_INIT;
    batch.count = std::min(piece, images.count() - first);
    batch.images = images.image(first);
    batch.labels = &images.labels[first];
    batch.logits = logits.data();
    const double start = seconds_now();
    io::call(sc_net_predict, network.get(), weights.data(), &batch, &result, &context);
    scores.seconds += seconds_now() - start;
    scores.correct += result.correct;
    scores.loss +=
        result.loss * static_cast<double>(batch.count) / static_cast<double>(images.count());
    if (!logits.is_finite() || !std::isfinite(scores.loss)) {
      throw io::DataError(
          "the network's outputs are not finite; train it again with a lower --learning-rate");
    }
    for (std::int64_t i = 0; i < batch.count; ++i) {
      scores.guesses.push_back(rank_classes(logits, i * classes, classes, 1)[0]);
    }
  }
  return scores;
}

std::vector<ConfusionRow> confusion_matrix(const Scores& scores, const io::Images& images,
                                           std::size_t classes) {
  std::vector<ConfusionRow> matrix(classes);
  for (std::int64_t i = 0; i < images.count(); ++i) {
    ConfusionRow& row = matrix[images.labels[i]];
    ++row.images;
    ++row.guessed[scores.guesses[i].label];
    if (scores.guesses[i].label == images.labels[i]) ++row.correct;
  }
  return matrix;
}

double balanced_accuracy(const std::vector<ConfusionRow>& matrix) {
  double sum = 0, classes = 0;
  for (const ConfusionRow& row : matrix) {
    if (row.images == 0) continue;
    sum += row.accuracy();
    ++classes;
  }
  return sum / classes;
}

std::vector<Confusion> commonest_confusions(const std::vector<ConfusionRow>& matrix,
                                            std::size_t most) {
  std::vector<Confusion> confusions;
  for (std::int32_t truth = 0; truth < std::ssize(matrix); ++truth) {
    for (const auto& [guess, images] : matrix[truth].guessed) {
      if (guess != truth) confusions.push_back({truth, guess, images});
    }
  }
  std::ranges::stable_sort(confusions, std::greater(), &Confusion::images);
  confusions.resize(std::min(most, confusions.size()));
  return confusions;
}

std::string method_of(const io::Network& network, std::size_t layer) {
  const sc_layer_info info = network.layer_info(layer);
  if (info.fused != 0) return "fused";
  if (!network.description().layers[layer].has_kernels()) return "";
  std::string names;
  for (const sc_algorithm algorithm : info.algorithms) {
    const char* name = sc_algorithm_name(algorithm);
    if (algorithm == SC_ALGORITHM_AUTO || names.find(name) != std::string::npos) continue;
    names += names.empty() ? name : std::string("/") + name;
  }
  return names.empty() ? "matrix product" : names;
}

Timings timings_of(const io::Network& network, const std::vector<double>& layer_times) {
  Timings timings{network.info().parameter_count, {}};
  for (std::size_t i = 0; i < layer_times.size(); ++i) {
    const io::Layer& layer = network.description().layers[i];
    const sc_layer_info info = network.layer_info(i);
    const auto [channels, height, width] = info.output_shape;
    timings.layers.push_back(
        {layer.name, std::string(layer.type()), fmt::format("{}x{}x{}", channels, height, width),
         method_of(network, i), info.fused != 0 ? std::nullopt : std::optional(layer_times[i])});
  }
  return timings;
}

}  // namespace specconv::cli

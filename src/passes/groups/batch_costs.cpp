#include "passes/groups/batch_costs.hpp"

#include <algorithm>
#include <utility>

namespace specconv::passes {
namespace {

// A weight gradient adds its micro-batches in the type of the weights, and batch normalisation
// wants a thirty-second of the samples in the first.
constexpr std::int64_t kMostMicroBatches = 32;
// With fewer, each micro-batch is long, and sharing it costs little and halves what a cache must
// hold.
constexpr int kLeastToDeal = 16;

bool has_dense_window(const Shape& weights) {
  constexpr std::int64_t kFewChannels = 4;
  return weights.pixels() > 1 && weights.channels() > kFewChannels;
}

// A backward pass holds the transformed weights and their gradient, each up to eight times as large
// as the weights. If those overflow a core's cache, threads had better divide them, and meet them
// with many images at once.
bool has_heavy_gradient(const Node& node, const sc_machine& machine) {
  if (node.op != &kConvGradient) return false;
  const Value& weights = node.input(Conv::kW);
  return has_dense_window(weights.shape) &&
         std::cmp_greater(2 * 8 * weights.bytes(), machine.l2_bytes);
}

// For each thread. Every micro-batch packs a convolution's weights again, which must stay a small
// part of its time, and a dense window also transforms them. Threads that share a micro-batch also
// wait for each other, and they share a pooling's gradient by samples.
std::int64_t least_positions(const Node& node, const sc_machine& machine, bool is_shared) {
  constexpr std::int64_t kToShare = 750, kToTransform = 6000, kForHeavyGradient = 24000;
  constexpr std::int64_t kActivationsToAWeight = 4;
  if (is_pooling(node)) return result_of(node).shape.pixels();
  const Shape& weights = node.input(Conv::kW).shape;
  if (is_shared && has_heavy_gradient(node, machine)) return kForHeavyGradient;
  if (has_dense_window(weights)) return kToTransform;
  if (is_shared) return kToShare;
  return ceil_div(kActivationsToAWeight * weights.elements(),
                  node.input().shape.channels() + result_of(node).shape.channels());
}

// Whether the workers' shares of the samples leave them idle for an eighth of the time at most.
bool can_deal(std::int64_t samples, std::int64_t workers) {
  return 8 * samples >= 7 * round_up(samples, workers);
}

// As many micro-batches for each worker, or 0 if there can be none. A micro-batch's larger
// image fills half of the L2 caches of its threads, if that is worth a micro-batch.
int count_micro_batches(const Node& node, const sc_machine& machine, int workers) {
  const Value &x = node.input(), &y = result_of(node);
  const std::int64_t samples = x.shape.samples(), threads = machine.threads / workers;
  const auto sample_bytes = [](const Value& image) {
    return image.shape.sample_elements() * element_bytes(image.type);
  };
  const std::int64_t cached = threads * static_cast<std::int64_t>(machine.l2_bytes / 2) /
                              greater(sample_bytes(x), sample_bytes(y));
  const std::int64_t worth_while = ceil_div(threads * least_positions(node, machine, workers == 1),
                                            lesser(x.shape.pixels(), y.shape.pixels()));
  if (!can_deal(samples, workers)) return 0;
  const std::int64_t most =
      samples / std::max({cached, worth_while, ceil_div(samples, kMostMicroBatches)}) / workers;
  // Equal ones suit every solver, so they are worth having half as many.
  for (std::int64_t each = most; each > 0 && 2 * each >= most; --each) {
    if (samples % (each * workers) == 0) return static_cast<int>(each * workers);
  }
  return static_cast<int>(most * workers);
}

// Threads that share a convolution also share its transformed weights, and wait for each other.
// Where each can hold those and a few images in its own cache, it is quicker for each to work
// alone.
bool is_best_apart(const Node& node, const sc_machine& machine) {
  constexpr std::int64_t kLeastPositions = 1000;
  if (is_pooling(node)) return false;
  const Shape &x = node.input().shape, &y = result_of(node).shape;
  const Value& weights = node.input(Conv::kW);
  const std::int64_t largest =
      std::max({weights.shape.elements(), x.sample_elements(), y.sample_elements()});
  return x.samples() >= machine.threads && can_deal(x.samples(), machine.threads) &&
         x.samples() / machine.threads * lesser(x.pixels(), y.pixels()) >= kLeastPositions &&
         std::cmp_less_equal(largest * element_bytes(weights.type), machine.l2_bytes / 4);
}

}  // namespace

bool is_pooling(const Node& node) { return node.op == &kPool || node.op == &kPoolGradient; }

const Value& result_of(const Node& anchor) {
  if (anchor.op == &kConv || anchor.op == &kPool) return anchor.output();
  return *anchor.inputs.back().value;
}

MicroBatches choose_micro_batches(const Node& anchor, const sc_machine& machine) {
  const int dealt = count_micro_batches(anchor, machine, machine.threads);
  // Many threads would wait for each other too often to gain by sharing.
  const bool is_best_shared = has_heavy_gradient(anchor, machine) && machine.threads < kLeastToDeal;
  if ((dealt >= kLeastToDeal && !is_best_shared) || is_best_apart(anchor, machine))
    return {greater<int>(dealt, machine.threads), machine.threads};
  return {count_micro_batches(anchor, machine, 1), 1};
}

}  // namespace specconv::passes

#include "infer/turns.hpp"

#include <algorithm>

namespace specconv::infer {
namespace {

using namespace ops::strided;

// A weight gradient adds its turns in the type of the weights, and batch normalisation wants a
// thirty-second of the samples in the first.
constexpr std::int64_t kMostTurns = 32;
// With fewer, each turn is long, and sharing it costs little and halves what a cache must hold.
constexpr int kLeastTurnsToDeal = 16;

// For each thread. Every turn packs a convolution's weights again, which must stay a small part of
// its time, and a dense window also transforms them. Threads that share a turn also wait for each
// other, and they share a pooling's gradient by samples.
std::int64_t least_positions(const Node& node, bool is_shared) {
  constexpr std::int64_t kFewChannels = 4, kToShare = 750, kToTransform = 6000;
  constexpr std::int64_t kActivationsToAWeight = 4;
  if (is_pooling(node)) return result_of(node).shape.pixels();
  const Shape& weights = node.input(Conv::kW).shape;
  if (weights.pixels() > 1 && weights.channels() > kFewChannels) return kToTransform;
  if (is_shared) return kToShare;
  return ceil_div(kActivationsToAWeight * weights.elements(),
                  node.input().shape.channels() + result_of(node).shape.channels());
}

// Equal turns, as many for each worker, or 0 if there can be none. A turn's larger image fills half
// of the L2 caches of its threads, if that is worth a turn.
int count_turns(const Node& node, const sc_machine& machine, int workers) {
  const Value &x = node.input(), &y = result_of(node);
  const std::int64_t samples = x.shape.samples(), threads = machine.threads / workers;
  const auto sample_bytes = [](const Value& image) {
    return image.shape.sample_elements() * image.stored_bytes();
  };
  const std::int64_t cached = threads * static_cast<std::int64_t>(machine.l2_bytes / 2) /
                              greater(sample_bytes(x), sample_bytes(y));
  const std::int64_t worth_while = ceil_div(threads * least_positions(node, workers == 1),
                                            lesser(x.shape.pixels(), y.shape.pixels()));
  std::int64_t turns = samples / std::max({cached, worth_while, ceil_div(samples, kMostTurns)});
  while (turns > 0 && (samples % turns != 0 || turns % workers != 0)) --turns;
  return static_cast<int>(turns);
}

}  // namespace

const Conv* convolution_of(const Node& node) {
  if (node.op == &kConv) return &node.attributes<Conv>();
  return node.op == &kConvGradient ? &node.attributes<ConvGradient>().conv : nullptr;
}

bool is_pooling(const Node& node) { return node.op == &kPool || node.op == &kPoolGradient; }

const Value& result_of(const Node& anchor) {
  if (anchor.op == &kConv || anchor.op == &kPool) return anchor.output();
  return *anchor.inputs.back().value;
}

Turns choose_turns(const Node& anchor, const sc_machine& machine) {
  const int dealt = count_turns(anchor, machine, machine.threads);
  if (dealt >= kLeastTurnsToDeal) return {dealt, machine.threads};
  return {count_turns(anchor, machine, 1), 1};
}

}  // namespace specconv::infer

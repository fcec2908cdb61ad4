// Layer normalisation over the channels of each pixel, as in ConvNeXt.
#include "ops/channel_sums.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

using enum LayerNormalization::Input;

sc_status plan_norm(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  if (node.input().layout == Layout::kShard) {
    return node.label.failure(error, SC_UNSUPPORTED) << "layer normalisation cannot run in shards";
  }
  needs.scratch_bytes = channel_sums_bytes(node, target);
  return keep_inputs(node, target, needs, error);
}

template <class P, class T = typename P::Storage>
kernels::RowNormalization<T> normalization(const Node& node, const Frame<P>& frame) {
  return {static_cast<Index>(node.input().shape.channels()), frame.input(node, kX),
          frame.input(node, kScale), frame.input(node, kBias),
          static_cast<T>(node.attributes<LayerNormalization>().epsilon)};
}

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  frame.team().split(row_count(node, frame), [&](int, Range rows) {
    frame.kernels.layers.row_norm(normalization(node, frame), rows, frame.output(node));
  });
}

template <class P, class T = typename P::Storage>
void backward(const Node& node, const Frame<P>& frame) {
  const kernels::RowNormalization<T> norm = normalization(node, frame);
  const T* sums = sum_over_rows(node, frame, [&](Range rows, T* into) {
    frame.kernels.layers.row_norm_grad(norm, rows, frame.output_grad(node),
                                       frame.input_grad(node, kX), into);
  });
  for (const int input : {kScale, kBias}) {
    T* const gradient = frame.input_grad(node, input);
    for (Index c = 0; gradient != nullptr && c < norm.channels; ++c) {
      gradient[c] = frame.accumulate ? gradient[c] + sums[c] : sums[c];
    }
    sums += norm.channels;
  }
}

template <class P>
constexpr Routines<P> kRoutines{.forward = forward<P>, .backward = backward<P>};

}  // namespace

constexpr Operator kLayerNormalization{
    .name = "LayerNormalization",
    .inputs = 3,
    .attribute_bytes = sizeof(LayerNormalization),
    .infer = check_channel_weights<LayerNormalization::kBias>,
    .plan = plan_norm,
    .sharding = [](const Node&) { return Sharding::kNever; },
    .by_precision = SPECCONV_BY_PRECISION(kRoutines),
};

constexpr Operator forward_only::kLayerNormalization = forward_part(ops::kLayerNormalization);

}  // namespace specconv::ops

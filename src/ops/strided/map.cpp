// Formulas of single elements, and the normalisation of rows, which has the same operands.
#include "ops/strided/loops.hpp"

namespace specconv::ops::strided {
namespace {

void place_with(const Node& node, int axis) {
  for (const Use& use : node.inputs) try_overwriting(use.value, node.output(), axis);
  give_own_memory(node.output(), axis);
}

// An output of the graph that was written where it belongs.
bool copies_to_itself(const Node& node) {
  const int output = node.output().place.output;
  return output >= 0 && node.input().place.owner->place.output == output;
}

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  const Value& output = node.output();
  const auto& formula = node.attributes<Formula>();
  const Tensor a = broadcast_input(frame, node, kA), out = tensor_of(frame, output);
  if (formula.binary == Binary::kNone && formula.function.kind == Unary::kNone) {
    return run_copy(frame, output.shape, output.type, a, out);
  }
  run_map(frame, formula, output.shape,
          {out, a, broadcast_input(frame, node, kB), broadcast_input(frame, node, kC)});
}

template <class P, class T = typename P::Storage>
void normalize(const Node& node, const Frame<P>& frame) {
  const Tensor all[] = {tensor_of(frame, node.output()), broadcast_input(frame, node, kA),
                        broadcast_input(frame, node, kB), broadcast_input(frame, node, kC)};
  Shape rows = node.output().shape;
  const int last = --rows.rank;
  const LoopNest nest(rows, {all[0].strides, all[1].strides, all[2].strides, all[3].strides});
  const auto columns = static_cast<Index>(rows[last]);
  // The nest's columns are the kernel's rows. It knows nothing of their length, so they are shared
  // here.
  const Index most_rows = greater<Index>(StopCheck::kPieceElements / greater<Index>(columns, 1), 1);
  StopCheck of_blocks(frame.context);
  nest.run(frame.context, 1, [&](int, const LoopNest::Block& block) {
    const auto run_share = [&](int, Range share) {
      StopCheck check(frame.context);
      for_each_block({block.extent.rows, share.size()}, {1, most_rows},
                     [&](Index outer, Index first, kernels::Extent extent) {
                       if (check.stops_before(extent.columns * columns)) return;
                       const auto matrix = [&](int tensor) {
                         const auto starts = block.matrix<T>(tensor, all[tensor].data);
                         return kernels::Matrix<T>{starts.at(outer, share.begin + first),
                                                   starts.column_stride,
                                                   static_cast<Index>(all[tensor].strides[last])};
                       };
                       frame.strided->normalize_rows(
                           {extent.columns, columns}, {matrix(1), matrix(2), matrix(3), matrix(0)},
                           static_cast<T>(node.attributes<LayerNormalization>().epsilon));
                     });
    };
    const Index elements = block.extent.rows * block.extent.columns * columns;
    if (of_blocks.stops_before(elements)) return;
    (is_worth_sharing(elements) ? frame.team() : Team::alone(0))
        .split(block.extent.columns, run_share);
  });
}

}  // namespace

constexpr Operator kMap{
    .name = "Map",
    .inputs = 3,
    .attribute_bytes = sizeof(Formula),
    .request = [](const Node& node) { request_alike(node, node.output()); },
    .place = [](const Node& node) { place_with(node, axis_to_follow(node, node.output())); },
    .writes_any_strides = true,
    .is_free = copies_to_itself,
    .by_precision = {{.forward = forward<Float32>}, {.forward = forward<Float64>}},
};

constexpr Operator kLayerNormalization{
    .name = "LayerNormalization",
    .inputs = 3,
    .attribute_bytes = sizeof(LayerNormalization),
    .request = [](const Node& node) { want_fastest(node.input(), node.input().shape.rank - 1); },
    .place = [](const Node& node) { place_with(node, node.output().shape.rank - 1); },
    .writes_any_strides = true,
    .by_precision = {{.forward = normalize<Float32>}, {.forward = normalize<Float64>}},
};

}  // namespace specconv::ops::strided

// Formulas of single elements, and the normalisation of rows, which has the same operands.
#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

void place_with(const Node& node, int axis) {
  for (const Use& use : node.inputs) try_overwriting(use.value, node.output(), axis);
  give_own_memory(node.output(), axis);
}

// An output of the graph that was written where it belongs.
bool copies_to_itself(const Node& node) {
  const Place &to = node.output().place, &from = node.input().place.owner->place;
  return to.output >= 0 && from.output == to.output && from.start == to.start;
}

void run(const Node& node, const Frame& frame) {
  const Value& output = node.output();
  const auto& formula = node.attributes<Formula>();
  const Tensor a = broadcast_input(frame, node, kA), out = tensor_of(frame, output);
  if (formula.binary == Binary::kNone && formula.function.kind == Unary::kNone) {
    return run_copy(frame, output.shape, a, out);
  }
  run_map(frame, formula, output.shape,
          {out, a, broadcast_input(frame, node, kB), broadcast_input(frame, node, kC)});
}

void normalize(const Node& node, const Frame& frame) {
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
                     [&](Index outer, Index first, Extent extent) {
                       if (check.stops_before(extent.columns * columns)) return;
                       const auto matrix = [&](int tensor) {
                         const AnyMatrix starts =
                             block.matrix(tensor, all[tensor]).from(outer, share.begin + first);
                         return AnyMatrix{starts.data, starts.type, starts.column_stride,
                                          static_cast<Index>(all[tensor].strides[last])};
                       };
                       frame.kernels().normalize_rows(
                           {extent.columns, columns}, {matrix(1), matrix(2), matrix(3), matrix(0)},
                           node.attributes<LayerNormalization>().epsilon);
                     });
    };
    const Index elements = block.extent.rows * block.extent.columns * columns;
    if (of_blocks.stops_before(elements)) return;
    team_for(elements, frame).split(block.extent.columns, run_share);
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
    .run = run,
};

constexpr Operator kLayerNormalization{
    .name = "LayerNormalization",
    .inputs = 3,
    .attribute_bytes = sizeof(LayerNormalization),
    .request = [](const Node& node) { want_fastest(node.input(), node.input().shape.rank - 1); },
    .place = [](const Node& node) { place_with(node, node.output().shape.rank - 1); },
    .writes_any_strides = true,
    .run = normalize,
};

}  // namespace specconv::ops

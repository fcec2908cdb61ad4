// Formulas of single elements.
#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

void place(const Node& node) {
  const int axis = axis_to_follow(node, node.output());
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

}  // namespace

constexpr Operator kMap{
    .name = "Map",
    .inputs = 3,
    .attribute_bytes = sizeof(Formula),
    .request = [](const Node& node) { request_alike(node, node.output()); },
    .place = place,
    .writes_any_strides = true,
    .is_free = copies_to_itself,
    .run = run,
};

}  // namespace specconv::ops

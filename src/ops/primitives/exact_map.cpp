// Casts, comparisons, choices, and arithmetic on types that the graph does not compute in.
#include "ops/primitives/loops.hpp"
#include "ops/primitives/typed.hpp"

namespace specconv::ops {
namespace {

void run(const Node& node, const Frame& frame) {
  const Tensor out = tensor_of(frame, node.output()), a = broadcast_input(frame, node, kA),
               b = broadcast_input(frame, node, kB), c = broadcast_input(frame, node, kC);
  const auto map = kernels::typed_kernels_for(frame.target.machine.isa).map;
  const LoopNest nest(node.output().shape, {out.strides, a.strides, b.strides, c.strides});
  nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
    map(node.attributes<Exact>(), block.extent,
        {block.matrix(1, a), block.matrix(2, b), block.matrix(3, c), block.matrix(0, out)});
  });
}

}  // namespace

constexpr Operator kExactMap{
    .name = "ExactMap",
    .inputs = 3,
    .attribute_bytes = sizeof(Exact),
    .request = [](const Node& node) { request_alike(node, node.output()); },
    .place =
        [](const Node& node) {
          give_own_memory(node.output(), axis_to_follow(node, node.output()));
        },
    .writes_any_strides = true,
    .run = run,
};

}  // namespace specconv::ops

// Dropout. Its mask is a hash of each element's number, so the backward pass makes it again.
#include "base/random.hpp"
#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

void run(const Node& node, const Frame& frame) {
  const Dropout& dropout = node.attributes<Dropout>();
  const auto* const given = reinterpret_cast<const std::uint64_t*>(frame.address(node.input(1)));
  const Shape& shape = node.output().shape;
  const std::uint64_t key = Random(given[0], Purpose::kDropout, given[1] + dropout.stream).next();
  const std::uint64_t first = given[2] * static_cast<std::uint64_t>(shape.sample_elements());
  const Tensor from = tensor_of(frame, node.input()), to = tensor_of(frame, node.output());
  const LoopNest nest(shape, {to.strides, from.strides, dense_strides(shape)});
  nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
    const kernels::Dropping dropping{static_cast<std::uint32_t>(first + block.offsets[2]),
                                     static_cast<std::uint32_t>(nest.row_stride(2)),
                                     static_cast<std::uint32_t>(nest.column_stride(2)), key,
                                     dropout.rate};
    frame.kernels().drop(dropping, block.extent, block.matrix(1, from), block.matrix(0, to));
  });
}

void place(const Node& node) {
  try_overwriting(&node.input(), node.output(), fastest_axis(node.input()));
  give_own_memory(node.output(), fastest_axis(node.input()));
}

}  // namespace

constexpr Operator kDropout{
    .name = "Dropout",
    .inputs = 2,
    .attribute_bytes = sizeof(Dropout),
    .request =
        [](const Node& node) { want_fastest(node.input(), node.output().place.wanted_axis); },
    .place = place,
    .writes_any_strides = true,
    .run = run,
};

}  // namespace specconv::ops

// Sums and extremes over some of a tensor's axes.
#include "ops/strided/totals.hpp"

namespace specconv::ops::strided {
namespace {

int workers_for(const Node& node, int threads) {
  return is_worth_sharing(node.input().shape.elements()) ? threads : 1;
}

// The centres of squares follow the totals, and are laid out like them.
sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error*) {
  needs.scratch_bytes =
      Totals::bytes_for(node.output(), workers_for(node, target.machine.threads) + 1);
  return SC_OK;
}

template <class P, class T = typename P::Storage>
void forward(const Node& node, const Frame<P>& frame) {
  const Reduce& reduce = node.attributes<Reduce>();
  const Value &input = node.input(), &output = node.output();
  const int workers = workers_for(node, frame.workers);
  const Totals totals(output, reduce.reduction, workers,
                      static_cast<std::byte*>(frame.context.workspace));
  totals.clear(frame.context);
  std::byte* const centres = totals.end();
  if (node.has_input(1)) {
    run_copy(frame, output.shape, output.type, tensor_of(frame, node.input(1)),
             {centres, output.place.strides});
  }
  const LoopNest nest(input.shape, {input.place.strides, broadcast_strides(output, input.shape)});
  nest.run(frame.context, workers, [&](int worker, const LoopNest::Block& block) {
    constexpr Index kElements = 8192 / sizeof(T);
    alignas(kCacheLineBytes) T stage[kElements];
    const Operand<T> terms = block.operand<T>(0, tensor_of(frame, input));
    for_each_block(block.extent, input.is_narrow ? block_of(block.extent, kElements) : block.extent,
                   [&](Index row, Index column, kernels::Extent extent) {
                     frame.strided->reduce(
                         reduce.reduction, extent,
                         terms.from(row, column).read(frame.narrow, extent, stage),
                         block.matrix<T>(1, centres).at(row, column),
                         block.matrix<double>(1, totals.of(worker)).from(row, column));
                   });
  });
  totals.write<T>(frame.context, frame.address(output), reduce.factor);
}

}  // namespace

constexpr Operator kReduce{
    .name = "Reduce",
    .inputs = 2,
    .attribute_bytes = sizeof(Reduce),
    .plan = plan,
    .place = [](const Node& node) { give_own_memory(node.output(), fastest_axis(node.input())); },
    .by_precision = {{.forward = forward<Float32>}, {.forward = forward<Float64>}},
};

}  // namespace specconv::ops::strided

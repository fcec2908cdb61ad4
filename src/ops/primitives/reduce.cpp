// Sums and extremes over some of a tensor's axes.
#include "ops/primitives/line_job.hpp"
#include "ops/primitives/totals.hpp"

namespace specconv::ops {
namespace {

// Where each result has few terms, totals in memory would cost more than those do. If the terms lie
// evenly spaced, this is the input with all reduced axes as one.
struct ShortLines {
  Shape shape;
  int axis = -1;

  ShortLines(const Node& node, const Target& target) {
    constexpr std::int64_t kMostTerms = 256;
    const Value& input = node.input();
    shape = node.output().shape;
    bool all = !target.training && input.type != kBfloat16;
    for (int each = shape.rank - 1; each >= 0; --each) {
      if (input.shape[each] == node.output().shape[each]) continue;
      if (axis < 0) axis = each;
      all &= input.place.strides[each] == input.place.strides[axis] * shape[axis];
      shape[axis] *= input.shape[each];
    }
    if (axis >= 0 && !(all && shape[axis] > 0 && shape[axis] <= kMostTerms)) axis = -1;
  }

  explicit operator bool() const { return axis >= 0; }
};

// The centres of squares follow the totals, and are laid out like them.
sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error*) {
  if (kHasVectors && !node.has_unlike_pieces() && ShortLines(node, target)) return SC_OK;
  needs.scratch_bytes = Totals::bytes_for(
      node.output(), workers_for(node.input().shape.elements(), target.machine.threads) + 1);
  return SC_OK;
}

// Not inlined, so that only plans with bfloat16 need the stack for it.
[[gnu::noinline]] void reduce_through_blocks(const Frame& frame, Reduction reduction, Extent whole,
                                             const kernels::MapMatrices& all) {
  constexpr Index kElements = 2048;
  alignas(kCacheLineBytes) float stage[kElements];
  for_each_block(whole, block_of(whole, kElements), [&](Index row, Index column, Extent extent) {
    frame.kernels().reduce(reduction, extent,
                           widened(frame, all.a.from(row, column), extent, stage),
                           all.b.from(row, column).data, all.out.from(row, column).of<double>());
  });
}

void run(const Node& node, const Frame& frame) {
  const Reduce& reduce = node.attributes<Reduce>();
  const Value &input = node.input(), &output = node.output();
  if constexpr (kHasVectors) {
    if (const ShortLines lines{node, frame.target}) {
      return run_lines(
          frame,
          {.kind = kernels::LineJob::Kind::kReduce,
           .reduction = reduce.reduction,
           .factor = reduce.factor},
          lines.shape, lines.axis,
          {tensor_of(frame, output), tensor_of(frame, input), broadcast_input(frame, node, 1)});
    }
  }
  const int workers = workers_for(node.input().shape.elements(), frame.workers);
  const Totals totals(output, reduce.reduction, workers, frame.scratch());
  totals.clear(frame.context);
  const Value dense = Totals::laid_out(output);
  const Tensor centres{totals.end(), dense.place.strides, output.type};
  if (node.has_input(1)) run_copy(frame, output.shape, tensor_of(frame, node.input(1)), centres);
  const LoopNest nest(input.shape, {input.place.strides, broadcast_strides(dense, input.shape)});
  nest.run(frame.context, workers, [&](int worker, const LoopNest::Block& block) {
    const AnyMatrix terms = block.matrix(0, tensor_of(frame, input)),
                    about = block.matrix(1, centres);
    const AnyMatrix sums = block.matrix(1, totals.of(worker), SC_ELEMENT_FLOAT64);
    if (terms.type == kBfloat16)
      return reduce_through_blocks(frame, reduce.reduction, block.extent, {terms, about, {}, sums});
    frame.kernels().reduce(reduce.reduction, block.extent, terms, about.data, sums.of<double>());
  });
  totals.write(frame, output, reduce.factor, totals.end());
}

}  // namespace

constexpr Operator kReduce{
    .name = "Reduce",
    .inputs = 2,
    .attribute_bytes = sizeof(Reduce),
    .plan = plan,
    .place = [](const Node& node) { give_own_memory(node.output(), fastest_axis(node.input())); },
    .run = run,
};

}  // namespace specconv::ops

// The primitives that normalise each line of a tensor.
#include "ops/primitives/line_job.hpp"

#include <utility>

#include "ops/primitives/totals.hpp"

namespace specconv::ops {
namespace {

using kernels::LineJob;

// Calls body(worker, the job for some of the lines).
template <class Body>
void for_blocks_of_lines(const Frame& frame, LineJob job, Shape shape, int axis,
                         const MapTensors& tensors, const Body& body) {
  const Tensor &out = tensors.out, &a = tensors.a, &b = tensors.b, &c = tensors.c;
  job.length = static_cast<Index>(std::exchange(shape[axis], 1));
  if (job.length == 0) return;
  const LoopNest nest(shape, {a.strides, out.strides, b.strides, c.strides}, job.length);
  nest.run(frame.context, frame.workers, [&](int worker, const LoopNest::Block& block) {
    LineJob part = job;
    part.extent = block.extent;
    part.a = lines_of(block, 0, a, a.strides[axis]);
    part.out = lines_of(block, 1, out, out.strides[axis]);
    part.b = lines_of(block, 2, b, b.strides[axis]);
    part.c = lines_of(block, 3, c, c.strides[axis]);
    body(worker, part);
  });
}

MapTensors operands_of(const Node& node, const Frame& frame) {
  return {tensor_of(frame, node.output()), broadcast_input(frame, node, kA),
          broadcast_input(frame, node, kB), broadcast_input(frame, node, kC)};
}

void run_along(const Node& node, const Frame& frame, const LineJob& job, int axis) {
  run_lines(frame, job, node.output().shape, axis, operands_of(node, frame));
}

void normalize(const Node& node, const Frame& frame) {
  const double epsilon = node.attributes<LayerNormalization>().epsilon;
  run_along(node, frame, {.kind = LineJob::Kind::kNormalize, .epsilon = epsilon},
            node.output().shape.rank - 1);
}

sc_status plan_gradient(const Node& node, const Target& target, Needs& needs, sc_error*) {
  needs.scratch_bytes = Totals::bytes_for(node.output(kB), 2 * target.machine.threads + 1);
  return SC_OK;
}

void place_gradient(const Node& node) {
  const int axis = node.output().shape.rank - 1;
  try_overwriting(&node.input(kC), node.output(), axis);
  for (Value& output : node.outputs) give_own_memory(output, axis);
}

void differentiate(const Node& node, const Frame& frame) {
  const Totals of_b(node.output(kB), Reduction::kSum, frame.workers, frame.scratch());
  const Totals of_c(node.output(kC), Reduction::kSum, frame.workers, of_b.end());
  of_b.clear(frame.context);
  of_c.clear(frame.context);
  const LineJob job{.kind = LineJob::Kind::kNormalize,
                    .epsilon = node.attributes<LayerNormalization>().epsilon};
  for_blocks_of_lines(
      frame, job, node.output().shape, node.output().shape.rank - 1, operands_of(node, frame),
      [&](int worker, const LineJob& part) {
        perform_on(frame.target.machine.isa,
                   kernels::NormalizationGradientJob{part, of_b.of(worker), of_c.of(worker)});
      });
  of_b.write(frame, node.output(kB), 1, of_c.end());
  of_c.write(frame, node.output(kC), 1, of_c.end());
}

void softmax(const Node& node, const Frame& frame) {
  const auto [axis, takes_logarithm] = node.attributes<Softmax>();
  run_along(node, frame, {takes_logarithm ? LineJob::Kind::kLogSoftmax : LineJob::Kind::kSoftmax},
            axis);
}

void place(const Node& node) {
  const int axis = fastest_axis(node.input());
  try_overwriting(&node.input(), node.output(), axis);
  give_own_memory(node.output(), axis);
}

}  // namespace

void run_lines(const Frame& frame, LineJob job, Shape shape, int axis, const MapTensors& tensors) {
  for_blocks_of_lines(frame, job, shape, axis, tensors, [&](int, const LineJob& part) {
    perform_on(frame.target.machine.isa, part);
  });
}

constexpr Operator kLayerNormalization{
    .name = "LayerNormalization",
    .inputs = 3,
    .attribute_bytes = sizeof(LayerNormalization),
    .request = [](const Node& node) { want_fastest(node.input(), node.input().shape.rank - 1); },
    .place = place,
    .writes_any_strides = true,
    .run = normalize,
};

constexpr Operator kLayerNormalizationGradient{
    .name = "LayerNormalizationGradient",
    .inputs = 3,
    .attribute_bytes = sizeof(LayerNormalization),
    .plan = plan_gradient,
    .request = [](const Node& node) { want_fastest(node.input(kC), node.input().shape.rank - 1); },
    .place = place_gradient,
    .run = differentiate,
};

constexpr Operator kSoftmax{
    .name = "Softmax",
    .inputs = 3,
    .attribute_bytes = sizeof(Softmax),
    .request = [](const Node& node) { request_alike(node, node.output()); },
    .place = place,
    .writes_any_strides = true,
    .run = softmax,
};

}  // namespace specconv::ops

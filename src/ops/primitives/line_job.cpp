// The primitives that normalise each line of a tensor.
#include "ops/primitives/line_job.hpp"

#include <utility>

namespace specconv::ops {
namespace {

using kernels::LineJob;

void run_along(const Node& node, const Frame& frame, const LineJob& job, int axis) {
  run_lines(frame, job, node.output().shape, axis,
            {tensor_of(frame, node.output()), broadcast_input(frame, node, kA),
             broadcast_input(frame, node, kB), broadcast_input(frame, node, kC)});
}

void normalize(const Node& node, const Frame& frame) {
  const double epsilon = node.attributes<LayerNormalization>().epsilon;
  run_along(node, frame, {.kind = LineJob::Kind::kNormalize, .epsilon = epsilon},
            node.output().shape.rank - 1);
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
  const Tensor &out = tensors.out, &a = tensors.a, &b = tensors.b, &c = tensors.c;
  job.length = static_cast<Index>(std::exchange(shape[axis], 1));
  if (job.length == 0) return;
  const LoopNest nest(shape, {a.strides, out.strides, b.strides, c.strides}, job.length);
  nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
    LineJob part = job;
    part.extent = block.extent;
    part.a = lines_of(block, 0, a, a.strides[axis]);
    part.out = lines_of(block, 1, out, out.strides[axis]);
    part.b = lines_of(block, 2, b, b.strides[axis]);
    part.c = lines_of(block, 3, c, c.strides[axis]);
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

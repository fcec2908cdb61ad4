// Max and average pooling.
#include "graph/frame.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

sc_status infer_sliding(const Node& node, sc_error* error) {
  return node.attributes<Pooling>().window.slide(node, error);
}

sc_status infer_global(const Node& node, sc_error* error) {
  node.attributes<Pooling>() = {Window::covering(node.input().shape)};
  return infer_sliding(node, error);
}

// Forward saves which tap of each window won.
sc_status plan_max(const Node& node, const Target& target, Needs& needs, sc_error*) {
  if (node.needs_grad()) needs.saved_bytes = target.bytes_of(node.output().shape.elements());
  return SC_OK;
}

// Calls body(pooling, input offset, output offset) on each worker's planes.
template <class P, class Body>
void split_planes(const Node& node, const Frame<P>& frame, const Body& body) {
  const Pooling& attributes = node.attributes<Pooling>();
  const Planes input = frame.planes(node.input());
  const Planes output = frame.planes(node.output());
  frame.team().split(input.outer, [&](int, Range mine) {
    kernels::Pooling pooling{};
    pooling.planes = mine.size();
    pooling.inner = input.inner;
    pooling.after_relu = attributes.after_relu;
    for (int axis = 0; axis < Window::kAxes; ++axis) {
      pooling.input[axis] = node.input().shape[2 + axis];
      pooling.output[axis] = node.output().shape[2 + axis];
      pooling.kernel[axis] = attributes.window.kernel[axis];
      pooling.stride[axis] = attributes.window.stride[axis];
      pooling.padding[axis] = attributes.window.padding[axis];
    }
    body(pooling, mine.begin * input.plane_elements(), mine.begin * output.plane_elements());
  });
}

template <class P>
void max_forward(const Node& node, const Frame<P>& frame) {
  const bool saves = frame.training && node.needs_grad();
  split_planes(node, frame, [&](const kernels::Pooling& pooling, Index in, Index out) {
    frame.kernels.layers.max_pool(pooling, frame.input(node) + in, frame.output(node) + out,
                                  saves ? frame.saved(node) + out : nullptr);
  });
}

template <class P>
void max_backward(const Node& node, const Frame<P>& frame) {
  split_planes(node, frame, [&](const kernels::Pooling& pooling, Index in, Index out) {
    frame.kernels.layers.max_pool_grad(pooling, frame.output_grad(node) + out,
                                       frame.saved(node) + out, frame.input_grad(node) + in);
  });
}

template <class P>
void average_forward(const Node& node, const Frame<P>& frame) {
  split_planes(node, frame, [&](const kernels::Pooling& pooling, Index in, Index out) {
    frame.kernels.layers.average_pool(pooling, frame.input(node) + in, frame.output(node) + out);
  });
}

template <class P>
void average_backward(const Node& node, const Frame<P>& frame) {
  split_planes(node, frame, [&](const kernels::Pooling& pooling, Index in, Index out) {
    frame.kernels.layers.average_pool_grad(pooling, frame.output_grad(node) + out,
                                           frame.input_grad(node) + in);
  });
}

template <class P>
constexpr Routines<P> kMaxRoutines{.forward = max_forward<P>, .backward = max_backward<P>};
template <class P>
constexpr Routines<P> kAverageRoutines{.forward = average_forward<P>,
                                       .backward = average_backward<P>};

}  // namespace

constexpr Operator kMaxPool{
    .name = "MaxPool",
    .attribute_bytes = sizeof(Pooling),
    .infer = infer_sliding,
    .plan = plan_max,
    .by_precision = SPECCONV_BY_PRECISION(kMaxRoutines),
};

constexpr Operator kAveragePool{
    .name = "AveragePool",
    .attribute_bytes = sizeof(Pooling),
    .infer = infer_sliding,
    .by_precision = SPECCONV_BY_PRECISION(kAverageRoutines),
};

constexpr Operator kGlobalAveragePool{
    .name = "GlobalAveragePool",
    .attribute_bytes = sizeof(Pooling),
    .infer = infer_global,
    .by_precision = SPECCONV_BY_PRECISION(kAverageRoutines),
};

constexpr Operator forward_only::kMaxPool = forward_part(ops::kMaxPool);
constexpr Operator forward_only::kAveragePool = forward_part(ops::kAveragePool);
constexpr Operator forward_only::kGlobalAveragePool = forward_part(ops::kGlobalAveragePool);

}  // namespace specconv::ops

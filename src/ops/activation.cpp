// Functions of one value. The gradients of ReLU and tanh need only their outputs.
#include "graph/frame.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

template <class P>
using Kernels = kernels::LayerKernels<typename P::Storage>;

template <class P, auto kKernel>
void forward(const Node& node, const Frame<P>& frame) {
  frame.map(frame.kernels.layers.*kKernel, node.output(), frame.input(node), frame.input(node),
            frame.output(node));
}

template <class P, auto kKernel>
void backward(const Node& node, const Frame<P>& frame) {
  frame.map(frame.kernels.layers.*kKernel, node.output(), frame.output_grad(node),
            frame.output(node), frame.input_grad(node));
}

template <class P>
void pass_through(const Node& node, const Frame<P>& frame) {
  frame.copy(node.output(), frame.output_grad(node), frame.input_grad(node));
}

sc_status plan(const Node&, const Target&, Needs& needs, sc_error*) {
  needs.keeps_outputs = true;
  return SC_OK;
}

template <class P, class T = typename P::Storage>
void follow_curve(const Node& node, const Frame<P>& frame, const T* out_grad, T* out) {
  const auto& activation = node.attributes<Activation>();
  const Planes planes = frame.planes(node.output());
  frame.team().split(planes.outer * planes.pixels, [&](int, Range rows) {
    const Index first = rows.begin * planes.inner;
    frame.kernels.layers.curve(
        activation.curve, static_cast<T>(activation.leak), frame.input(node) + first,
        out_grad != nullptr ? out_grad + first : nullptr, out + first, rows.size() * planes.inner);
  });
}

template <class P>
constexpr Routines<P> kCurveRoutines{
    .forward =
        [](const Node& node, const Frame<P>& frame) {
          follow_curve<P, typename P::Storage>(node, frame, nullptr, frame.output(node));
        },
    .backward =
        [](const Node& node, const Frame<P>& frame) {
          follow_curve(node, frame, frame.output_grad(node), frame.input_grad(node));
        }};
template <class P>
constexpr Routines<P> kReluRoutines{.forward = forward<P, &Kernels<P>::relu>,
                                    .backward = backward<P, &Kernels<P>::relu_grad>};
template <class P>
constexpr Routines<P> kStraightThroughRoutines{.forward = forward<P, &Kernels<P>::relu>,
                                               .backward = pass_through<P>};
template <class P>
constexpr Routines<P> kTanhRoutines{.forward = forward<P, &Kernels<P>::tanh>,
                                    .backward = backward<P, &Kernels<P>::tanh_grad>};

}  // namespace

constexpr Operator kRelu{
    .name = "Relu",
    .plan = plan,
    .by_precision = SPECCONV_BY_PRECISION(kReluRoutines),
};

constexpr Operator kStraightThroughRelu{
    .name = "StraightThroughRelu",
    .plan = plan,
    .by_precision = SPECCONV_BY_PRECISION(kStraightThroughRoutines),
};

constexpr Operator kActivation{
    .name = "Activation",
    .attribute_bytes = sizeof(Activation),
    .plan = keep_inputs,
    .by_precision = SPECCONV_BY_PRECISION(kCurveRoutines),
};

constexpr Operator kTanh{
    .name = "Tanh",
    .plan = plan,
    .by_precision = SPECCONV_BY_PRECISION(kTanhRoutines),
};

constexpr Operator forward_only::kRelu = forward_part(ops::kRelu);
constexpr Operator forward_only::kTanh = forward_part(ops::kTanh);
constexpr Operator forward_only::kActivation = forward_part(ops::kActivation);

}  // namespace specconv::ops

// Arithmetic on two activations.
#include "graph/frame.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

sc_status infer_sum(const Node& node, sc_error* error) {
  const Shape& a = node.input(0).shape;
  const Shape& b = node.input(1).shape;
  if (a == b) return SC_OK;
  return node.label.failure(error, SC_INVALID_SHAPE)
         << a.sample_text() << " cannot be added to " << b.sample_text();
}

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  frame.map(frame.kernels.layers.add, node.output(), frame.input(node, 0), frame.input(node, 1),
            frame.output(node));
}

template <class P>
void backward(const Node& node, const Frame<P>& frame) {
  for (int i = 0; i < 2; ++i) {
    auto* const gradient = frame.input_grad(node, i);
    if (gradient != nullptr) frame.copy(node.output(), frame.output_grad(node), gradient);
  }
}

template <class P>
constexpr Routines<P> kRoutines{.forward = forward<P>, .backward = backward<P>};

// Which input may repeat.
int gate_of(const Node& node) {
  return node.input(0).shape.pixels() < node.input(1).shape.pixels() ? 0 : 1;
}

sc_status infer_product(const Node& node, sc_error* error) {
  const Shape& gate = node.input(gate_of(node)).shape;
  const Shape& whole = node.output().shape = node.input(1 - gate_of(node)).shape;
  if (gate == whole || (gate.pixels() == 1 && gate.channels() == whole.channels())) return SC_OK;
  return node.label.failure(error, SC_INVALID_SHAPE)
         << whole.sample_text() << " cannot be multiplied by " << gate.sample_text();
}

// Calls body(offset of a plane, that of its gate, rows, columns): the gate repeats for each row.
template <class P, class Body>
void for_gated_planes(const Node& node, const Frame<P>& frame, const Body& body) {
  const Planes planes = frame.planes(node.output());
  const Index size = planes.plane_elements();
  const Index columns = frame.planes(node.input(gate_of(node))).plane_elements();
  frame.team().split(planes.outer, [&](int, Range mine) {
    for (Index i = mine.begin; i < mine.end; ++i)
      body(i * size, i * columns, size / columns, columns);
  });
}

template <class P>
void multiply(const Node& node, const Frame<P>& frame) {
  const int gate = gate_of(node);
  for_gated_planes(node, frame, [&](Index at, Index gate_at, Index rows, Index columns) {
    frame.kernels.layers.gate(frame.input(node, 1 - gate) + at, frame.input(node, gate) + gate_at,
                              frame.output(node) + at, rows, columns);
  });
}

template <class P>
void multiply_backward(const Node& node, const Frame<P>& frame) {
  const int gate = gate_of(node);
  const auto& kernels = frame.kernels.layers;
  for_gated_planes(node, frame, [&](Index at, Index gate_at, Index rows, Index columns) {
    const auto* const given = frame.output_grad(node) + at;
    if (auto* const gradient = frame.input_grad(node, 1 - gate))
      kernels.gate(given, frame.input(node, gate) + gate_at, gradient + at, rows, columns);
    if (auto* const gradient = frame.input_grad(node, gate))
      kernels.gate_grad(given, frame.input(node, 1 - gate) + at, gradient + gate_at, rows, columns);
  });
}

template <class P>
constexpr Routines<P> kProductRoutines{.forward = multiply<P>, .backward = multiply_backward<P>};

}  // namespace

constexpr Operator kMultiply{
    .name = "Mul",
    .inputs = 2,
    .infer = infer_product,
    .plan = keep_inputs,
    .by_precision = SPECCONV_BY_PRECISION(kProductRoutines),
};

constexpr Operator kAdd{
    .name = "Add",
    .inputs = 2,
    .infer = infer_sum,
    .by_precision = SPECCONV_BY_PRECISION(kRoutines),
};

constexpr Operator forward_only::kAdd = forward_part(ops::kAdd);
constexpr Operator forward_only::kMultiply = forward_part(ops::kMultiply);

}  // namespace specconv::ops

// Joins two activations along their channels.
#include "graph/frame.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

sc_status infer_joined(const Node& node, sc_error* error) {
  const Shape &first = node.input(0).shape, &second = node.input(1).shape;
  Shape& joined = node.output().shape;
  joined[1] = second.channels();
  const bool fits = joined == second;
  joined[1] += first.channels();
  if (fits) return SC_OK;
  return node.label.failure(error, SC_INVALID_SHAPE)
         << first.sample_text() << " cannot be joined to " << second.sample_text();
}

// Calls body(input, offset in it, offset in the output, count) for each run of elements.
template <class P, class Body>
void for_runs(const Node& node, const Frame<P>& frame, const Body& body) {
  const Planes all = frame.planes(node.output());
  const bool sharded = node.output().layout == Layout::kShard;
  const Index channel = sharded ? all.plane_elements() : 1;
  const auto first = static_cast<Index>(node.input(0).shape.channels()) * channel;
  const auto second = static_cast<Index>(node.input(1).shape.channels()) * channel;
  frame.team().split(sharded ? 1 : all.outer * all.pixels, [&](int, Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      body(0, row * first, row * (first + second), first);
      body(1, row * second, row * (first + second) + first, second);
    }
  });
}

template <class P, class T = typename P::Storage>
void forward(const Node& node, const Frame<P>& frame) {
  const T* const parts[] = {frame.input(node, 0), frame.input(node, 1)};
  T* const joined = frame.output(node);
  for_runs(node, frame, [&](int input, Index from, Index to, Index count) {
    __builtin_memcpy(joined + to, parts[input] + from, count * sizeof(T));
  });
}

template <class P, class T = typename P::Storage>
void backward(const Node& node, const Frame<P>& frame) {
  T* const parts[] = {frame.input_grad(node, 0), frame.input_grad(node, 1)};
  const T* const joined = frame.output_grad(node);
  for_runs(node, frame, [&](int input, Index to, Index from, Index count) {
    if (parts[input] != nullptr)
      __builtin_memcpy(parts[input] + to, joined + from, count * sizeof(T));
  });
}

template <class P>
constexpr Routines<P> kRoutines{.forward = forward<P>, .backward = backward<P>};

}  // namespace

constexpr Operator kConcat{
    .name = "Concat",
    .inputs = 2,
    .infer = infer_joined,
    .by_precision = SPECCONV_BY_PRECISION(kRoutines),
};

constexpr Operator forward_only::kConcat = forward_part(ops::kConcat);

}  // namespace specconv::ops

// The primitives as functions of values. Each checks its shapes and works out the result's.
#pragma once

#include "ops/builder.hpp"
#include "ops/primitives/primitives.hpp"

namespace specconv::ops {

// A bit for each axis.
using Axes = unsigned;

constexpr Axes axes_between(int first, int end) { return (1U << end) - (1U << first); }
constexpr bool has_axis(Axes axes, int axis) { return (axes >> axis & 1U) != 0; }

// Under NumPy's rules for broadcasting.
Shape common_shape(Builder& builder, const Shape& a, const Shape& b);
// With size 1 along `axes`, and without them.
Shape collapsed(Shape shape, Axes axes);
Shape without(const Shape& shape, Axes axes);

// a * b + c, where c may be null.
Value& multiply_add(Builder& builder, Value& a, Value& b, Value* c);
Value& combine(Builder& builder, Binary kind, Value& a, Value& b);
Value& combine(Builder& builder, Binary kind, Value& a, double b);
Value& apply(Builder& builder, Function function, Value& x);

Value& reshape(Builder& builder, Value& x, const Shape& shape);
Value& expand(Builder& builder, Value& x, const Shape& shape);
// The result's axis i is the input's order[i].
Value& transpose(Builder& builder, Value& x, std::span<const int> order);
// The same values, through which no gradient passes.
Value& detach(Builder& builder, Value& x);
Value& swap_last_axes(Builder& builder, Value& x);
// Within the input's bounds.
Value& slice(Builder& builder, Value& x, int axis, std::int64_t start, std::int64_t count,
             std::int64_t step = 1);
Value& concatenate(Builder& builder, std::span<Value* const> parts, int axis);
Value& pad_with(Builder& builder, Value& x, int axis, std::int64_t before, std::int64_t after,
                Value& filler);
// A vector with a number for each channel of `x`, in a shape that broadcasts against it.
Value& along_channels(Builder& builder, Value& vector, const Value& x);

// Each row of `a`, along its last axis, times each row of the matrix.
Value& times_rows(Builder& builder, Value& a, Value& matrix);

// These keep the reduced axes. Squares are of the distance from `centres`, or else from 0.
Value& reduce(Builder& builder, Reduction reduction, Value& x, Axes axes, Value* centres = nullptr);
Value& average(Builder& builder, Reduction reduction, Value& x, Axes axes,
               Value* centres = nullptr);

// The result's position i along the axis is the input's source(i).
template <class Source>
Value& pick(Builder& builder, Value& x, int axis, std::int64_t count, const Source& source) {
  Shape shape = x.shape;
  shape[axis] = count;
  auto* const indices = builder.check(shape) ? builder.take<std::int64_t>(count) : nullptr;
  for (std::int64_t i = 0; indices != nullptr && i < count; ++i) indices[i] = source(i);
  const Resample copies{axis, 1, indices, nullptr};
  Value* const input = &x;
  return builder.move(kResample, {&input, 1}, &copies, shape);
}

// Whether the function's result tells its derivative.
inline bool slope_shows_in_result(Function function) {
  return function.kind == Unary::kClip ||
         (function.kind == Unary::kLeakyRelu && function.alpha > 0);
}

// The node that wrote a value, if it has this operator.
inline Node* written_by(const Operator& op, const Value& value) {
  return value.producer != nullptr && value.producer->op == &op ? value.producer : nullptr;
}

}  // namespace specconv::ops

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
// A view that repeats any axes does nothing else.
Axes repeated_axes(const Node& view);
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

// The last two axes of each are a matrix. The others are alike, and none is empty.
Value& multiply_matrices(Builder& builder, Value& a, Value& b);

// Gives the axis `count` positions, as a kResample does. Its runs call a copy of the rule, as
// rule(position, its indices, their weights), so that may refer only to the plan's memory.
template <class Rule>
Value& resample_by(Builder& builder, Value& x, Resample how, std::int64_t count, const Rule& rule) {
  static_assert(std::is_trivially_copyable_v<Rule> && alignof(Rule) <= alignof(double));
  struct Kept {
    Rule rule;
    int taps;
  };
  std::byte* const memory = builder.make<std::byte>(sizeof(Kept));
  if (memory == nullptr) return builder.nothing();
  how.rule = new (memory) Kept{rule, how.taps};
  how.find_taps = [](const void* given, Range positions, std::int32_t* indices, double* weights) {
    const Kept kept = *static_cast<const Kept*>(given);
    for (Index i = positions.begin; i < positions.end; ++i) {
      kept.rule(i, indices, weights);
      indices += kept.taps, weights += kept.taps;
    }
  };
  Shape shape = x.shape;
  shape[how.axis] = count;
  Value* const input = &x;
  return how.weighs ? builder.compute(kResample, {input}, &how, shape)
                    : builder.move(kResample, {&input, 1}, &how, shape);
}

// The result's position i along the axis is the input's source(i). That too is called in a run.
template <class Source>
Value& pick(Builder& builder, Value& x, int axis, std::int64_t count, const Source& source) {
  return resample_by(builder, x, {axis}, count, [source](Index i, std::int32_t* index, double*) {
    *index = static_cast<std::int32_t>(source(i));
  });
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

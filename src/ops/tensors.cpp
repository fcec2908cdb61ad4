#include "ops/tensors.hpp"

namespace specconv::ops {
namespace {

Value& rearrange(Builder& builder, const Operator& op, Value& x, const void* attributes,
                 const Shape& shape) {
  Value* const input = &x;
  return builder.move(op, {&input, 1}, attributes, shape);
}

Value& reduce_with(Builder& builder, Reduce how, Value& x, Axes axes, Value* centres) {
  const Shape shape = collapsed(x.shape, axes);
  if (how.reduction == Reduction::kSquares && centres == nullptr) {
    centres = &expand(builder, builder.scalar(0, x.type), shape);
  }
  return builder.compute(kReduce, {&x, centres}, &how, shape);
}

}  // namespace

Shape common_shape(Builder& builder, const Shape& a, const Shape& b) {
  Shape result = a.rank > b.rank ? a : b;
  const Shape& other = a.rank > b.rank ? b : a;
  for (int axis = 0; axis < other.rank; ++axis) {
    std::int64_t& size = result[axis + result.rank - other.rank];
    if (size == 1) size = other[axis];
    if (other[axis] == 1 || other[axis] == size) continue;
    builder.refuse(SC_INVALID_SHAPE) << "cannot broadcast " << a << " with " << b;
  }
  return result;
}

Shape collapsed(Shape shape, Axes axes) {
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (has_axis(axes, axis)) shape[axis] = 1;
  }
  return shape;
}

Shape without(const Shape& shape, Axes axes) {
  Shape result;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (!has_axis(axes, axis)) result[result.rank++] = shape[axis];
  }
  return result;
}

Value& multiply_add(Builder& builder, Value& a, Value& b, Value* c) {
  Shape shape = common_shape(builder, a.shape, b.shape);
  if (c != nullptr) shape = common_shape(builder, shape, c->shape);
  const Formula formula{Binary::kMul};
  return builder.compute(kMap, {&a, &b, c}, &formula, shape);
}

Value& combine(Builder& builder, Binary kind, Value& a, Value& b) {
  const Formula formula{kind};
  return builder.compute(kMap, {&a, &b}, &formula, common_shape(builder, a.shape, b.shape));
}

Value& combine(Builder& builder, Binary kind, Value& a, double b) {
  return combine(builder, kind, a, builder.scalar(b, a.type));
}

Value& apply(Builder& builder, Function function, Value& x) {
  const Formula formula{Binary::kNone, function};
  return builder.compute(kMap, {&x}, &formula, x.shape);
}

Value& reshape(Builder& builder, Value& x, const Shape& shape) {
  if (shape == x.shape) return x;
  if (builder.check(shape) && shape.elements() != x.shape.elements()) {
    return builder.refuse(SC_INVALID_SHAPE) << "cannot make " << x.shape << " into " << shape;
  }
  return rearrange(builder, kReshape, x, nullptr, shape);
}

Value& expand(Builder& builder, Value& x, const Shape& shape) {
  if (shape == x.shape) return x;
  if (common_shape(builder, x.shape, shape) != shape) {
    return builder.refuse(SC_INVALID_SHAPE) << "cannot broadcast " << x.shape << " to " << shape;
  }
  const View view = View::broadcast(x.shape, shape);
  return rearrange(builder, kView, x, &view, shape);
}

Axes repeated_axes(const Node& view) {
  Axes repeated = 0;
  for (int axis = 0; axis < view.output().shape.rank; ++axis) {
    if (view.attributes<View>().sources[axis] == View::kRepeats) repeated |= 1U << axis;
  }
  return repeated;
}

Value& transpose(Builder& builder, Value& x, std::span<const int> order) {
  if (!builder.ok()) return builder.nothing();
  View view = View::identity(x.shape.rank);
  Shape shape = x.shape;
  for (int axis = 0; axis < shape.rank; ++axis) {
    view.sources[axis] = order[axis];
    shape[axis] = x.shape[order[axis]];
  }
  return rearrange(builder, kView, x, &view, shape);
}

Value& detach(Builder& builder, Value& x) {
  View view = View::identity(x.shape.rank);
  view.stops_gradient = true;
  return builder.is_training() ? rearrange(builder, kView, x, &view, x.shape) : x;
}

Value& swap_last_axes(Builder& builder, Value& x) {
  View view = View::identity(x.shape.rank);
  if (builder.ok()) std::swap(view.sources[x.shape.rank - 1], view.sources[x.shape.rank - 2]);
  return transpose(builder, x, view.sources);
}

Value& slice(Builder& builder, Value& x, int axis, std::int64_t start, std::int64_t count,
             std::int64_t step) {
  if (count == x.shape[axis] && step == 1) return x;
  View view = View::identity(x.shape.rank);
  view.starts[axis] = count > 0 ? start : 0;
  view.steps[axis] = count > 1 ? step : 1;
  Shape shape = x.shape;
  shape[axis] = count;
  return rearrange(builder, kView, x, &view, shape);
}

Value& concatenate(Builder& builder, std::span<Value* const> parts, int axis) {
  const Value& first = *parts[0];
  Shape shape = first.shape;
  shape[axis] = 0;
  for (const Value* part : parts) {
    if (part->type != first.type) {
      return builder.refuse(SC_INVALID_ARGUMENT)
             << "cannot join " << type_name(first.type) << " to " << type_name(part->type);
    }
    if (collapsed(part->shape, 1U << axis) != collapsed(first.shape, 1U << axis)) {
      return builder.refuse(SC_INVALID_SHAPE)
             << "cannot join " << first.shape << " to " << part->shape << " along axis " << axis;
    }
    shape[axis] += part->shape[axis];
  }
  const Concat concat{axis};
  return parts.size() == 1 ? *parts[0] : builder.move(kConcat, parts, &concat, shape);
}

Value& pad_with(Builder& builder, Value& x, int axis, std::int64_t before, std::int64_t after,
                Value& filler) {
  Value* parts[3];
  std::size_t count = 0;
  const auto add_border = [&](std::int64_t width) {
    Shape shape = x.shape;
    shape[axis] = width;
    if (width > 0) parts[count++] = &expand(builder, filler, shape);
  };
  add_border(before);
  parts[count++] = &x;
  add_border(after);
  return concatenate(builder, {parts, count}, axis);
}

Value& along_channels(Builder& builder, Value& vector, const Value& x) {
  if (vector.shape != Shape{x.shape.channels()}) {
    return builder.refuse(SC_INVALID_SHAPE)
           << "has " << vector.shape << " numbers for " << x.shape.channels() << " channels";
  }
  return reshape(builder, vector, collapsed(x.shape, ~2U));
}

Value& times_rows(Builder& builder, Value& a, Value& matrix) {
  if (!builder.ok()) return builder.nothing();
  const Conv product{Conv::Kind::kProduct};
  // A product reads its image where it lies, but packs its weights in every run unless they are
  // constant. So where a linear layer has few samples, they are better taken as its weights. That
  // also suits samples that lie side by side, which then fill the lanes as they are.
  // Quantised weights are no constant until they are fused.
  constexpr std::int64_t kFewerRows = 8;
  const bool fills_lanes = a.shape[0] > 1 || builder.target().machine.isa == SC_ISA_SCALAR;
  if (a.shape.rank == 2 && !matrix.is_constant() && fills_lanes && !builder.is_quantized &&
      (kFewerRows * a.shape[0] <= matrix.shape[0] || fastest_axis(a) == 0)) {
    return swap_last_axes(
        builder, builder.compute(kConv, {&matrix, &a}, &product, {matrix.shape[0], a.shape[0]}));
  }
  Shape result = a.shape;
  result[result.rank - 1] = matrix.shape[0];
  return builder.compute(kConv, {&a, &matrix}, &product, result);
}

Value& multiply_matrices(Builder& builder, Value& a, Value& b) {
  if (!builder.ok()) return builder.nothing();
  Shape shape = a.shape;
  shape[shape.rank - 1] = b.shape[shape.rank - 1];
  return builder.compute(kMatrixProducts, {&a, &b}, nullptr, shape);
}

Value& reduce(Builder& builder, Reduction reduction, Value& x, Axes axes, Value* centres) {
  return reduce_with(builder, {reduction, 1}, x, axes, centres);
}

Value& average(Builder& builder, Reduction reduction, Value& x, Axes axes, Value* centres) {
  const auto count = static_cast<double>(without(x.shape, ~axes).elements());
  return reduce_with(builder, {reduction, 1 / count}, x, axes, centres);
}

}  // namespace specconv::ops

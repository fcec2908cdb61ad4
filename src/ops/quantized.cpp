#include "ops/quantized.hpp"

#include "ops/typed.hpp"

namespace specconv::ops {
namespace {

Value& convert(Builder& builder, const Operator& op, Value& x, Value& scale, Value& zero,
               sc_element_type type) {
  if (scale.type != SC_ELEMENT_FLOAT32)
    return builder.refuse(SC_UNSUPPORTED)
           << "with a scale of " << type_name(scale.type) << " is not supported";
  if (!is_byte(zero.type)) {
    return builder.refuse(SC_UNSUPPORTED)
           << "with a type other than int8 and uint8 is not supported; quantise to one of those";
  }
  for (const Value* numbers : {&scale, &zero}) {
    if (common_shape(builder, x.shape, numbers->shape) == x.shape) continue;
    return builder.refuse(SC_INVALID_SHAPE)
           << "cannot broadcast " << numbers->shape << " to " << x.shape;
  }
  Value* const inputs[] = {&x, &scale, &zero};
  return builder.move(op, inputs, nullptr, x.shape, type);
}

}  // namespace

bool admit_quantized(Builder& builder) {
  if (builder.real_type() != SC_ELEMENT_FLOAT32)
    builder.refuse(SC_UNSUPPORTED)
        << "computes in float32, but the graph is " << type_name(builder.real_type());
  if (builder.target().oblivious)
    builder.refuse(SC_UNSUPPORTED) << "would show its data in addresses, so it cannot be oblivious";
  builder.is_quantized = true;
  return builder.ok();
}

Value& quantize(Builder& builder, Value& x, Value& scale, Value& zero) {
  if (!admit_quantized(builder)) return builder.nothing();
  if (x.type != SC_ELEMENT_FLOAT32 && x.type != SC_ELEMENT_INT32)
    return builder.refuse(SC_INVALID_ARGUMENT) << "cannot quantise " << type_name(x.type);
  return convert(builder, kQuantize, cast(builder, x, SC_ELEMENT_FLOAT32), scale, zero, zero.type);
}

Value& dequantize(Builder& builder, Value& x, Value& scale, Value& zero) {
  if (!admit_quantized(builder)) return builder.nothing();
  if (x.type != zero.type) {
    return builder.refuse(SC_INVALID_ARGUMENT)
           << "has a zero point of " << type_name(zero.type) << " for " << type_name(x.type);
  }
  if (x.type == SC_ELEMENT_INT32) {
    Value& steps = cast(builder, exactly(builder, Exact::kSub, x, zero), SC_ELEMENT_FLOAT32);
    return combine(builder, Binary::kMul, steps, scale);
  }
  const bool may_be_weights = x.is_constant() && x.shape.rank > 1;
  return convert(builder, may_be_weights ? kDequantizeWeights : kDequantize, x, scale, zero,
                 SC_ELEMENT_FLOAT32);
}

Value& along_axis(Builder& builder, Value& numbers, const Shape& shape, int axis) {
  if (numbers.shape.elements() == 1) return reshape(builder, numbers, {});
  if (axis >= shape.rank || numbers.shape != Shape{shape[axis]}) {
    return builder.refuse(SC_INVALID_SHAPE)
           << "has " << numbers.shape << " scales or zero points for axis " << axis << " of "
           << shape;
  }
  return reshape(builder, numbers, collapsed(shape, ~(1U << axis)));
}

}  // namespace specconv::ops

// Quantising and its inverse, as functions of values.
#pragma once

#include "ops/primitives/quantized.hpp"
#include "ops/tensors.hpp"

namespace specconv::ops {

// Whether the graph may hold the primitives of quantised tensors. It is then fused for them.
bool admit_quantized(Builder& builder);

// The scale and the zero broadcast against x, and a single number has no axes. Bytes have the
// zero's type. Beside them, x may be int32 in either.
Value& quantize(Builder& builder, Value& x, Value& scale, Value& zero);
Value& dequantize(Builder& builder, Value& x, Value& scale, Value& zero);

// One number, or a list with one for each position along the axis, in a shape that broadcasts.
Value& along_axis(Builder& builder, Value& numbers, const Shape& shape, int axis);

}  // namespace specconv::ops

// The primitives for quantised tensors. Every lowering comes to the first two around layers of real
// numbers, and fusion makes the others of those. They have no gradient. Tables make addresses of
// values, so no oblivious plan holds one.
#pragma once

#include "kernels/int8.hpp"
#include "ops/primitives/primitives.hpp"

namespace specconv::ops {

using kernels::ByteFormula;
using kernels::Rounding;
using kernels::Steps;

constexpr bool is_byte(sc_element_type type) {
  return type == SC_ELEMENT_UINT8 || type == SC_ELEMENT_INT8;
}

// Between float32 and bytes. The scale and the zero broadcast, and the zero has the bytes' type.
enum QuantizedInput { kData, kScale, kZero };
extern const Operator kQuantize, kDequantize;
// The same as kDequantize, but it is never folded, so that weights stay bytes.
extern const Operator kDequantizeWeights;

// Each byte of A becomes an entry of B, a dense table with one for each pattern of bits.
extern const Operator kLookUp;

// A ByteFormula of A and B, which broadcast.
extern const Operator kByteFormula;

// A Pooling that takes the maximum.
extern const Operator kBytePool;

// The exact sums of (X - its zero) * (W - its zero), as int32. For any other type of output they
// are times both scales, plus the bias, under the rounding. X has one scale and one zero, and the
// others may vary along one axis, which is that of the output's channels. Bytes may then go
// through a table, as in kLookUp.
struct IntegerConv {
  enum Input { kX, kW, kXZero, kWZero, kXScale, kWScale, kBias, kTable, kInputs };

  Conv conv;  // without a function. If it is transposed, it has one group and tiles its output
  Rounding rounding = {};
};
extern const Operator kIntegerConv;

}  // namespace specconv::ops

// Contract of the kernels for elements of any type: integers and booleans, casts, comparisons and
// indices. Unlike those of strided.hpp, they may branch on values and use them as addresses.
#pragma once

#include "kernels/strided.hpp"

namespace specconv::kernels {

// Integers wrap around, and their division by zero gives zero. A boolean is a uint8 of 0 or 1.
enum class Exact {
  // Those that can join a run of numbers. NaN stays NaN.
  kAdd,
  kMul,
  kMax,
  kMin,

  kSub,
  kDiv,
  kPow,   // to a whole exponent
  kMod,   // with the divisor's sign
  kFmod,  // with the dividend's
  kFloor,
  kEqual,
  kUnequal,
  kLess,
  kLessOrEqual,
  kWhere,  // a where the boolean c holds, and b elsewhere
  kOrder,  // an int64 that sorts as a does, with NaN the greatest
  // To the output's type. Real numbers are cut towards zero, and 16-bit ones come only from and go
  // only to float32.
  kCast
};

// All matrices may have any strides.
struct TypedKernels {
  void (*map)(Exact operation, Extent extent, const MapMatrices& operands);
  // Running totals along each row. If `to` has a column stride of 0, it keeps the last.
  void (*scan)(Exact join, Extent extent, const AnyMatrix& from, const AnyMatrix& to);
  // `keys` has no gaps. Where one, with the bits of `flip` inverted, beats its column's best, it
  // takes that place, and leaves `first_row` plus its row in `rows`.
  void (*take_best)(Extent extent, const std::int64_t* keys, std::int64_t flip, Index first_row,
                    std::int64_t* best, std::int64_t* rows);

  // Adds each index times the stride to its offset. Negative ones count from the axis's end. False
  // if any is outside the axis.
  bool (*locate)(Index count, const std::int64_t* indices, std::int64_t size, std::int64_t stride,
                 std::int64_t* offsets);
  // In both, an element of `picked` meets the table's at the same row and column, plus its offset.
  // Exact::kCast replaces that.
  void (*gather)(Extent extent, Matrix<const std::int64_t> offsets, const AnyMatrix& table,
                 const AnyMatrix& picked);
  void (*scatter)(Exact join, Extent extent, Matrix<const std::int64_t> offsets,
                  const AnyMatrix& table, const AnyMatrix& picked);
};

// For a set that is_built().
const TypedKernels& typed_kernels_for(sc_isa isa);

#define SPECCONV_DECLARE_TABLE(isa, constant)                                \
  namespace isa {                                                            \
  extern const TypedKernels kTypedKernels;                                   \
  void move_bits(Extent extent, const AnyMatrix& from, const AnyMatrix& to); \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_TABLE)
#undef SPECCONV_DECLARE_TABLE

}  // namespace specconv::kernels

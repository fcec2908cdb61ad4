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
  // To the output's type. Real numbers are cut towards zero, and 16-bit ones come only from and go
  // only to float32.
  kCast
};

// Which elements are the best. Of a tie, that is the first.
struct Ranking {
  bool takes_greatest;
  bool nan_wins = false;  // or else it is the greatest
};

// An element of a row. The greater its key, the better it is.
struct Candidate {
  std::int64_t key, position;

  // The better comes first.
  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : position < other.position;
  }
};

// All matrices may have any strides.
struct TypedKernels {
  void (*map)(Exact operation, Extent extent, const MapMatrices& operands);
  // Running totals along each row. If `to` has a column stride of 0, it keeps the last.
  void (*scan)(Exact join, Extent extent, const AnyMatrix& from, const AnyMatrix& to);
  // The position of each row's best element.
  void (*find_best)(Ranking ranking, Extent extent, const AnyMatrix& from,
                    Matrix<std::int64_t> positions);
  // Lists the elements at these positions whose keys reach the bar, in the row's order, and returns
  // their count. `passed` needs room for all.
  Index (*sift)(Ranking ranking, Range positions, const AnyMatrix& row, std::int64_t bar,
                Candidate* passed);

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

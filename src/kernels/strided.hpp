// Contract of the kernels that work on tensors of any strides, two axes at a time. They
// have a table of their own, so that a program with only conv.h links none of them. None branches
// on an element's value, or uses one as an index.
#pragma once

#include <specconv/base.h>

#include "base/element.hpp"
#include "base/isa.hpp"
#include "kernels/instructions.hpp"
#include "kernels/precision.hpp"

namespace specconv::kernels {

// Element (row, column) is data[row * row_stride + column * column_stride]. A stride of 0 repeats.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index row_stride = 0, column_stride = 0;

  SPECCONV_INLINE T* at(Index row, Index column = 0) const {
    return data + row * row_stride + column * column_stride;
  }
  SPECCONV_INLINE Matrix from(Index row, Index column) const {
    return data != nullptr ? Matrix{at(row, column), row_stride, column_stride} : *this;
  }
  SPECCONV_INLINE operator Matrix<const T>() const { return {data, row_stride, column_stride}; }
};

struct Extent {
  Index rows, columns;
};

// A Matrix whose type is known only at run time.
struct AnyMatrix {
  std::byte* data = nullptr;  // null for one that is absent
  sc_element_type type = 0;
  Index row_stride = 0, column_stride = 0;

  SPECCONV_INLINE AnyMatrix from(Index row, Index column) const {
    const Index bytes = (row * row_stride + column * column_stride) * element_bytes(type);
    return {data + bytes, type, row_stride, column_stride};
  }
  template <class T>
  SPECCONV_INLINE Matrix<T> of() const {
    return {reinterpret_cast<T*>(data), row_stride, column_stride};
  }
};

// `out` may be exactly one of the others.
struct MapMatrices {
  AnyMatrix a, b, c, out;
};

enum class Reduction { kSum, kMax, kMin, kSquares };

// The same window at rows of evenly spaced positions. Steps and strides are in elements, and the
// results' channels lie side by side.
struct WindowRun {
  void *from, *to;
  Index rows, from_row_step, to_row_step;
  Index positions, from_step, to_step;
  Index taps[3], tap_strides[3];
  Index channels, channel_stride;
  bool takes_maximum;  // or else the sum
  bool overwrites;     // in unpool, since no two windows overlap
  double factor;       // on the sum
};

// An element is kept if a hash of the key and its number, first + row * row_step + column *
// column_step, lies past the rate. What is kept grows to keep the mean.
struct Dropping {
  std::uint32_t first, row_step, column_step;
  std::uint64_t key;
  double rate;
};

// All matrices have the table's own type.
struct StridedKernels {
  sc_element_type type;
  void (*copy)(Extent extent, const AnyMatrix& from, const AnyMatrix& to);
  void (*map)(const Formula& formula, Extent extent, const MapMatrices& operands);
  // Joins each element to its total, which has a stride of 0 along a reduced axis. Squares are of
  // the distance from `centres`, which are laid out like the totals.
  void (*reduce)(Reduction reduction, Extent extent, const AnyMatrix& from, const void* centres,
                 Matrix<double> totals);
  void (*pool)(const WindowRun& run);

  // A lean table lacks the rest.
  void (*interpret)(std::span<const Instruction> code, Extent extent,
                    std::span<const OperandRows> operands) = nullptr;
  // Adds the gradients at run.to, whose channels are `stride` apart, to the windows of `into`,
  // whose channels lie side by side.
  void (*unpool)(const WindowRun& run, Index stride, const WindowRun& into) = nullptr;
  void (*drop)(const Dropping& dropping, Extent extent, const AnyMatrix& from,
               const AnyMatrix& to) = nullptr;
  // Like `copy`, for matrices of any one type.
  void (*move_bits)(Extent extent, const AnyMatrix& from, const AnyMatrix& to) = nullptr;
};

// For a real type, and a set that is_built().
const StridedKernels& strided_kernels_for(sc_element_type type, sc_isa isa);

#define SPECCONV_DECLARE_TABLES(isa, constant)                                       \
  namespace isa {                                                                    \
  extern const StridedKernels kStridedFloat32, kStridedFloat64, kLeanStridedKernels; \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_TABLES)
#undef SPECCONV_DECLARE_TABLES

}  // namespace specconv::kernels

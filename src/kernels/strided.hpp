// Contract of the kernels that work on tensors of any strides, two axes at a time. They
// have a table of their own, so that a program without graph.h links none of them.
#pragma once

#include <specconv/base.h>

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

// `out` may be exactly one of the others.
template <class T>
struct MapOperands {
  Matrix<const T> a, b, c;
  Matrix<T> out;
};

enum class Reduction { kSum, kMax, kMin, kSquares };

// The same window at evenly spaced positions. The results' channels lie side by side.
template <class T>
struct WindowRun {
  T *from, *to;
  Index positions, from_step, to_step;
  Index taps[3], tap_strides[3];
  Index channels, channel_stride;
  bool takes_maximum;  // or else the sum
  Computed<T> factor;  // on the sum
};

template <class T>
struct StridedKernels {
  void (*copy)(Extent extent, Matrix<const T> from, Matrix<T> to);
  void (*map)(const Formula& formula, Extent extent, MapOperands<T> operands);
  void (*interpret)(std::span<const Instruction> code, Extent extent,
                    std::span<const OperandRows> operands);
  // Joins each element to its total, which has a stride of 0 along a reduced axis. Squares are of
  // the distance from `centres`, which are laid out like the totals.
  void (*reduce)(Reduction reduction, Extent extent, Matrix<const T> from, const T* centres,
                 Matrix<double> totals);
  void (*pool)(const WindowRun<T>& run);
  // Adds the gradients at run.to, whose channels are `stride` apart, to the windows of `into`,
  // whose channels lie side by side.
  void (*unpool)(const WindowRun<T>& run, Index stride, const WindowRun<T>& into);
  // out = (each row of a, brought to mean 0 and variance 1) * b + c
  void (*normalize_rows)(Extent extent, const MapOperands<T>& operands, T epsilon);
};

// For a set that is_built(). In float64, whose time goes to convolutions, all sets share the
// baseline's.
template <class T>
const StridedKernels<T>& strided_kernels_for(sc_isa isa);

#define SPECCONV_DECLARE_TABLE(isa, constant) \
  namespace isa {                             \
  template <class T>                          \
  const StridedKernels<T>& strided_kernels(); \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_TABLE)
#undef SPECCONV_DECLARE_TABLE

}  // namespace specconv::kernels

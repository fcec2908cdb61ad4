// Contract of the kernels that work on tensors of any strides, two axes at a time. They
// have a table of their own, so that a program without graph.h links none of them.
#pragma once

#include <specconv/base.h>

#include "base/arithmetic.hpp"
#include "base/isa.hpp"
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

// Both lists have ONNX's names and meanings, and NaN stays NaN. For gradients, Gate gives 0 where
// a is at most 0 and b elsewhere, and a Slope is a derivative.
#define SPECCONV_FOR_EACH_BINARY(X) \
  X(Add) X(Sub) X(Mul) X(Div) X(Max) X(Min) X(Pow) X(PRelu) X(Gate)
// clang-format off
#define SPECCONV_FOR_EACH_UNARY(X)                                                              \
  X(Clip) X(LeakyRelu) X(Elu) X(Sigmoid) X(HardSigmoid) X(HardSwish) X(Swish) X(Gelu) X(Erf)    \
  X(Tanh) X(Softplus) X(Exp) X(Log) X(Sqrt) X(Neg) X(Abs) X(Floor) X(Ceil)       \
  X(SwishSlope) X(HardSwishSlope)
// clang-format on

#define SPECCONV_ENUMERATOR(name) k##name,
enum class Binary { kNone, SPECCONV_FOR_EACH_BINARY(SPECCONV_ENUMERATOR) };
enum class Unary { kNone, SPECCONV_FOR_EACH_UNARY(SPECCONV_ENUMERATOR) };
#undef SPECCONV_ENUMERATOR

struct Function {
  Unary kind = Unary::kNone;
  double alpha = 0, beta = 0;  // ONNX's attributes. Clip's are its bounds

  bool operator==(const Function&) const = default;
};

// out = function(binary(a, b) + c). Binary::kNone gives a, and c may be absent.
struct Formula {
  Binary binary = Binary::kNone;
  Function function = {};

  bool operator==(const Formula&) const = default;
};

// `out` may be exactly one of the others.
template <class T>
struct MapOperands {
  Matrix<const T> a, b, c;
  Matrix<T> out;
  // Or absent. Rows as long as the others, to prefetch while the arithmetic leaves memory idle.
  Matrix<const T> upcoming = {};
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

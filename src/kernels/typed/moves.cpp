// Copies of elements of any type, between any two sets of strides.
#include "kernels/strided/copy.hpp"
#include "kernels/typed/elements.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

constexpr Index kColours = 3;  // a stride that the compiler knows becomes shuffles

template <class T>
void move_rows(Extent extent, Matrix<const T> from, Matrix<T> to) {
  for (Index row = 0; row < extent.rows; ++row) {
    const T* const source = from.at(row);
    T* const target = to.at(row);
    if (to.column_stride == 1 && from.column_stride == 1) {
      __builtin_memcpy(target, source, extent.columns * sizeof(T));
    } else if (to.column_stride == 1 && from.column_stride == 0) {
      const T repeated = *source;
      for (Index i = 0; i < extent.columns; ++i) target[i] = repeated;
    } else if (to.column_stride == 1 && from.column_stride == kColours) {
      for (Index i = 0; i < extent.columns; ++i) target[i] = source[kColours * i];
    } else {
      for (Index i = 0; i < extent.columns; ++i)
        target[i * to.column_stride] = source[i * from.column_stride];
    }
  }
}

using strided::transposed;

// The source runs down columns and the destination along rows.
void transpose_bytes(Extent extent, Matrix<const std::uint8_t> from, Matrix<std::uint8_t> to) {
  constexpr int kSide = 16;
  using Bytes [[gnu::vector_size(kSide)]] = std::uint8_t;
  const Extent done{extent.rows / kSide * kSide, extent.columns / kSide * kSide};
  for (Index row = 0; row < done.rows; row += kSide) {
    for (Index column = 0; column < done.columns; column += kSide) {
      Bytes square[2][kSide];
      SPECCONV_UNROLL
      for (int i = 0; i < kSide; ++i)
        __builtin_memcpy(&square[0][i], from.at(row, column + i), kSide);
      // Four perfect shuffles make a transpose.
      SPECCONV_UNROLL
      for (int step = 0; step < 2 * kSide; ++step) {
        const int side = step / 8 % 2, i = step % 8;
        const Bytes a = square[side][i], b = square[side][i + 8];
        Bytes* const pair = &square[1 - side][i + i];
        pair[0] =
            __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        pair[1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14,
                                          30, 15, 31);
      }
      SPECCONV_UNROLL
      for (int i = 0; i < kSide; ++i)
        __builtin_memcpy(to.at(row + i, column), &square[0][i], kSide);
    }
  }
  move_rows({done.rows, extent.columns - done.columns}, from.from(0, done.columns),
            to.from(0, done.columns));
  move_rows({extent.rows - done.rows, extent.columns}, from.from(done.rows, 0),
            to.from(done.rows, 0));
}

template <class T>
void interleave_colours(Index pixels, const T* __restrict planes, Index plane_stride,
                        T* __restrict to) {
  for (Index i = 0; i < pixels; ++i) {
    for (Index c = 0; c < kColours; ++c) to[kColours * i + c] = planes[c * plane_stride + i];
  }
}

template <class T>
void move_as(Extent extent, const AnyMatrix& from, const AnyMatrix& to) {
  constexpr Index kShortRow = 8, kRowsInCache = 256;
  if (kVectorBytes > 0 && extent.columns == kColours && from.row_stride == 1 &&
      to.row_stride == kColours && to.column_stride == 1)
    return interleave_colours(extent.rows, from.of<T>().data, from.column_stride, to.of<T>().data);
  if (extent.columns < kShortRow && extent.rows > extent.columns) {
    for (Index row = 0; row < extent.rows; row += kRowsInCache) {
      move_rows<T>({extent.columns, lesser(kRowsInCache, extent.rows - row)},
                   transposed(from.from(row, 0).of<T>()), transposed(to.from(row, 0).of<T>()));
    }
    return;
  }
  if (kVectorBytes > 0 && to.column_stride == 1 && from.row_stride == 1 && from.column_stride > 1 &&
      extent.rows > 4) {
    if constexpr (sizeof(T) >= 4) {
      using Real = std::conditional_t<sizeof(T) == 4, float, double>;  // shuffles keep every bit
      return strided::copy_transposed<Real, Real>(extent, from.of<Real>(), to.of<Real>());
    } else if constexpr (sizeof(T) == 1) {
      return transpose_bytes(extent, from.of<T>(), to.of<T>());
    }
  }
  move_rows<T>(extent, from.of<T>(), to.of<T>());
}

}  // namespace

void move_bits(Extent extent, const AnyMatrix& from, const AnyMatrix& to) {
  any_type::with_bits(from.type, [&]<class T>(T) { move_as<T>(extent, from, to); });
}

}  // namespace specconv::kernels::SPECCONV_ISA

// Copies between any two sets of strides.
#pragma once

#include "kernels/strided/functions.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// The source runs down columns, and the destination along rows.
template <class T>
void copy_transposed(Extent extent, Matrix<const T> from, Matrix<T> to) {
  for (Index row = 0; row < extent.rows; row += kWidth<T>) {
    const Index rows = lesser(kWidth<T>, extent.rows - row);
    for (Index column = 0; column < extent.columns; column += kWidth<T>) {
      const Index columns = lesser(kWidth<T>, extent.columns - column);
      Vec<T> square[kWidth<T>];
      SPECCONV_UNROLL
      for (Index i = 0; i < kWidth<T>; ++i) {
        square[i] = load_lanes(from.at(row, column + lesser(i, columns - 1)), bit_range(0, rows));
      }
      transpose<T>(square);
      SPECCONV_UNROLL
      for (Index i = 0; i < kWidth<T>; ++i) {
        if (i < rows) store_lanes(to.at(row + i, column), square[i], bit_range(0, columns));
      }
    }
  }
}

template <class T>
void copy_elements(Extent extent, Matrix<const T> from, Matrix<T> to) {
  constexpr Index kShortRow = 8, kRowsInCache = 256;
  if (extent.columns >= kShortRow) {
    for (Index row = 0; row < extent.rows; ++row) {
      for (Index i = 0; i < extent.columns; ++i) *to.at(row, i) = *from.at(row, i);
    }
    return;
  }
  for (Index first = 0; first < extent.rows; first += kRowsInCache) {
    const Index end = lesser(first + kRowsInCache, extent.rows);
    for (Index column = 0; column < extent.columns; ++column) {
      for (Index i = first; i < end; ++i) *to.at(i, column) = *from.at(i, column);
    }
  }
}

template <class T>
void copy(Extent extent, Matrix<const T> from, Matrix<T> to) {
  const bool fills_squares = 4 * lesser(extent.rows, extent.columns) > kWidth<T>;
  if (to.column_stride == 1 && (from.column_stride == 0 || from.column_stride == 1)) {
    for (Index row = 0; row < extent.rows; ++row) {
      const T* const source = from.at(row);
      T* const target = to.at(row);
      layers::for_vectors<T>({0, extent.columns}, [&](Index i, auto access) {
        access.put(target + i, from.column_stride == 0 ? splat(*source) : access.get(source + i));
      });
    }
  } else if (fills_squares && to.column_stride == 1 && from.row_stride == 1) {
    copy_transposed(extent, from, to);
  } else if (fills_squares && to.row_stride == 1 && from.column_stride == 1) {
    copy_transposed<T>({extent.columns, extent.rows}, {from.data, 1, from.row_stride},
                       {to.data, to.column_stride, 1});
  } else {
    copy_elements(extent, from, to);
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

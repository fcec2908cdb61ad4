// Copies between any two sets of strides.
#pragma once

#include "kernels/strided/functions.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// The source runs down columns, and the destination along rows.
template <class From, class To, class T = Computed<To>>
void copy_transposed(Extent extent, Matrix<const From> from, Matrix<To> to) {
  for (Index row = 0; row < extent.rows; row += kWidth<T>) {
    const Index rows = lesser(kWidth<T>, extent.rows - row);
    for (Index column = 0; column < extent.columns; column += kWidth<T>) {
      const Index columns = lesser(kWidth<T>, extent.columns - column);
      Vec<T> square[kWidth<T>];
      SPECCONV_UNROLL
      for (Index i = 0; i < kWidth<T>; ++i) {
        square[i] =
            Stored<From>::get(from.at(row, column + lesser(i, columns - 1)), bit_range(0, rows));
      }
      transpose<T>(square);
      SPECCONV_UNROLL
      for (Index i = 0; i < kWidth<T>; ++i) {
        if (i < rows) Stored<To>::put(to.at(row + i, column), square[i], bit_range(0, columns));
      }
    }
  }
}

template <class From, class To>
void copy_elements(Extent extent, Matrix<const From> from, Matrix<To> to) {
  const auto move = [=](Index row, Index column) SPECCONV_INLINE_LAMBDA {
    Stored<To>::put_one(to.at(row, column), Stored<From>::get_one(from.at(row, column)));
  };
  constexpr Index kShortRow = 8, kRowsInCache = 256;
  if (extent.columns >= kShortRow) {
    for (Index row = 0; row < extent.rows; ++row) {
      for (Index i = 0; i < extent.columns; ++i) move(row, i);
    }
    return;
  }
  for (Index first = 0; first < extent.rows; first += kRowsInCache) {
    const Index end = lesser(first + kRowsInCache, extent.rows);
    for (Index column = 0; column < extent.columns; ++column) {
      for (Index i = first; i < end; ++i) move(i, column);
    }
  }
}

template <class From, class To = From, bool kTransposes = true>
void copy(Extent extent, Matrix<const From> from, Matrix<To> to) {
  using T = Computed<To>;
  if (to.column_stride == 1 && (from.column_stride == 0 || from.column_stride == 1)) {
    for (Index row = 0; row < extent.rows; ++row) {
      const From* const source = from.at(row);
      To* const target = to.at(row);
      for_vectors<T>({0, extent.columns}, [&](Index i, auto access) {
        access.put(target + i, from.column_stride == 0 ? splat(Stored<From>::get_one(source))
                                                       : access.get(source + i));
      });
    }
    return;
  }
  if constexpr (kTransposes) {
    const bool fills_squares = 4 * lesser(extent.rows, extent.columns) > kWidth<T>;
    if (fills_squares && to.column_stride == 1 && from.row_stride == 1) {
      return copy_transposed(extent, from, to);
    }
    if (fills_squares && to.row_stride == 1 && from.column_stride == 1) {
      return copy_transposed<From, To>({extent.columns, extent.rows},
                                       {from.data, 1, from.row_stride},
                                       {to.data, to.column_stride, 1});
    }
  }
  copy_elements(extent, from, to);
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

// Copies between any two sets of strides.
#pragma once

#include "kernels/strided/picker.hpp"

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
  constexpr Index kLongRow = 8, kRowsInCache = 256;
  if (extent.columns >= kLongRow) {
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

// Rows of kPart elements or up to twice that, as two moves that may overlap.
template <Index kPart, class S>
void copy_short_rows(Extent extent, Matrix<const S> from, Matrix<S> to) {
  const Index rest = extent.columns - kPart;
  for (Index row = 0; row < extent.rows; ++row) {
    __builtin_memcpy(to.at(row), from.at(row), kPart * sizeof(S));
    __builtin_memcpy(to.at(row) + rest, from.at(row) + rest, kPart * sizeof(S));
  }
}

// A few columns that each lie side by side become rows without gaps. Returns the rows that it did.
template <int kColumns, class From, class To, class T = Computed<To>>
Index interleave(Index rows, Matrix<const From> from, To* to) {
  Index row = 0;
  for (; row + kWidth<T> <= rows; row += kWidth<T>) {
    Vec<T> columns[kColumns];
    SPECCONV_UNROLL
    for (int i = 0; i < kColumns; ++i) columns[i] = Stored<From>::get(from.at(row, i));
    SPECCONV_UNROLL
    for (int part = 0; part < kColumns; ++part) {
      const Bits<T> numbers = lane_numbers<T>() + part * kLanes<T>;
      Vec<T> result = permute<T>(columns[0], numbers / kColumns);
      SPECCONV_UNROLL
      for (int i = 1; i < kColumns; ++i)
        result =
            choose(numbers % kColumns == i, permute<T>(columns[i], numbers / kColumns), result);
      Stored<To>::put(to + row * kColumns + part * kWidth<T>, result);
    }
  }
  return row;
}

// The source has short steps along its rows. Those may share lines of the cache, so they all take
// the same few columns in turn.
template <class From, class To, class T = Computed<To>>
void copy_picked(Extent extent, Matrix<const From> from, Matrix<To> to) {
  constexpr Index kColumnsInCache = 512;
  const Index ragged = extent.columns % kWidth<T>;
  const auto last = Picker<T>::evenly(from.column_stride, greater<Index>(ragged, 1));
  const auto run = [&](Index step) SPECCONV_INLINE_LAMBDA {
    const auto whole = Picker<T>::evenly(step, kWidth<T>);
    for (Index first = 0; first < extent.columns; first += kColumnsInCache) {
      const Range columns{first, lesser(first + kColumnsInCache, extent.columns)};
      for (Index row = 0; row < extent.rows; ++row) {
        for_vectors<T>(columns, [&]<class Access>(Index i, Access access) SPECCONV_INLINE_LAMBDA {
          const Picker<T>& picker = std::is_same_v<Access, WholeVector<T>> ? whole : last;
          access.put(to.at(row) + i, picker.get(from.at(row) + i * step));
        });
      }
    }
  };
  // With a constant step, the picker's loop unrolls.
  from.column_stride == 2 ? run(2) : from.column_stride == 3 ? run(3) : run(from.column_stride);
}

// Several short rows fill a vector of a destination without gaps. Returns the rows that it did.
template <class From, class To, class T = Computed<To>>
Index join_rows(Extent extent, Matrix<const From> from, To* to) {
  constexpr Index kMostSpan = 3 * kWidth<T>;
  const Index rows = kWidth<T> / extent.columns;
  const auto [low, high] = [&] {
    const Index down = (rows - 1) * from.row_stride,
                along = (extent.columns - 1) * from.column_stride;
    return Range{lesser<Index>(down, 0) + lesser<Index>(along, 0),
                 greater<Index>(down, 0) + greater<Index>(along, 0)};
  }();
  if (high - low >= kMostSpan) return 0;
  typename Picker<T>::Offset offsets[kWidth<T>] = {};
  for (Index row = 0; row < rows; ++row) {
    for (Index i = 0; i < extent.columns; ++i)
      offsets[row * extent.columns + i] = row * from.row_stride + i * from.column_stride;
  }
  const Picker<T> picker(__builtin_bit_cast(Bits<T>, offsets), low, high);
  // Spare lanes are written too, where later rows will replace them.
  Index row = 0;
  for (; (extent.rows - row) * extent.columns >= kWidth<T>; row += rows)
    Stored<To>::put(to + row * extent.columns, picker.get(from.at(row)));
  return row;
}

// Short rows without gaps move apart, as into a concatenation, two or more in each vector. Returns
// the rows that it did.
template <class From, class To, class T = Computed<To>>
Index spread_rows(Extent extent, const From* from, Matrix<To> to) {
  const Index rows = (kWidth<T> - extent.columns) / to.row_stride + 1;
  Bits<T> sources{};
  unsigned lanes = 0;
  for (Index row = 0; row < rows; ++row) {
    const unsigned own = bit_range(0, extent.columns) << row * to.row_stride;
    const auto shift = static_cast<int>(row * (to.row_stride - extent.columns));
    sources |= (lane_numbers<T>() - shift) & lanes_of<T>(own);
    lanes |= own;
  }
  Index row = 0;
  for (; (extent.rows - row) * extent.columns >= kWidth<T>; row += rows) {
    Stored<To>::put(to.at(row), permute<T>(Stored<From>::get(from + row * extent.columns), sources),
                    lanes);
  }
  return row;
}

template <class S>
SPECCONV_INLINE Matrix<S> transposed(Matrix<S> matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride};
}

// Without kShuffles it has less code, and only rows that lie side by side in both are fast.
template <class From, class To = From, bool kShuffles = true>
void copy(Extent extent, Matrix<const From> from, Matrix<To> to) {
  using T = Computed<To>;
  if (!kIsScalar && to.row_stride == 1 && (to.column_stride != 1 || extent.columns == 1)) {
    extent = {extent.columns, extent.rows};
    from = transposed(from), to = transposed(to);
  }
  if (to.column_stride != 1) return copy_elements(extent, from, to);
  if constexpr (kShuffles && kCanPermute<T>) {
    if (to.row_stride == extent.columns && extent.columns <= kShortRow<T> &&
        extent.rows >= kWidth<T>) {
      const Index planes = from.row_stride == 1 ? extent.columns : 0;
      const Index done = planes == 2   ? interleave<2>(extent.rows, from, to.data)
                         : planes == 3 ? interleave<3>(extent.rows, from, to.data)
                         : planes == 4 ? interleave<4>(extent.rows, from, to.data)
                                       : join_rows(extent, from, to.data);
      extent.rows -= done;
      from = from.from(done, 0), to = to.from(done, 0);
    } else if (kVectorBytes == 64 &&  // narrower sets have no quick store that skips lanes
               from.column_stride == 1 && from.row_stride == extent.columns &&
               to.row_stride > extent.columns && to.row_stride + extent.columns <= kWidth<T> &&
               extent.rows >= kWidth<T>) {
      const Index done = spread_rows(extent, from.data, to);
      extent.rows -= done;
      from = from.from(done, 0), to = to.from(done, 0);
    }
  }
  if constexpr (!kIsScalar && std::is_same_v<From, To>) {
    if (from.column_stride == 1 && extent.columns >= 2 && extent.columns <= 8)
      return (extent.columns <= 4 ? copy_short_rows<2, To> : copy_short_rows<4, To>)(extent, from,
                                                                                     to);
  }
  if (!kIsScalar && (from.column_stride == 0 || from.column_stride == 1)) {
    for (Index row = 0; row < extent.rows; ++row) {
      const From* const source = from.at(row);
      To* const target = to.at(row);
      if (from.column_stride == 1) {
        for_vectors<T>({0, extent.columns}, [=](Index i, auto access) {
          access.put(target + i, access.get(source + i));
        });
      } else {
        const Vec<T> repeated = splat(Stored<From>::get_one(source));
        for_vectors<T>({0, extent.columns},
                       [=](Index i, auto access) { access.put(target + i, repeated); });
      }
    }
    return;
  }
  if constexpr (kShuffles && !kIsScalar) {
    const Index step = greater(from.column_stride, -from.column_stride);
    const bool fills_squares =
        from.row_stride == 1 && 4 * lesser(extent.rows, extent.columns) > kWidth<T>;
    // Each row's vector takes `step` permutations, where a square takes 4 for each of its rows.
    const bool picks =
        kCanPermute<T> && step <= Picker<T>::kMostLoads && extent.columns >= kShortRow<T>;
    if (picks && (!fills_squares || extent.rows * step < 4 * kWidth<T>))
      return copy_picked(extent, from, to);
    if (fills_squares) return copy_transposed(extent, from, to);
  }
  copy_elements(extent, from, to);
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

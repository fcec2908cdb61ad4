// Dot products of many rows with a few columns. Lanes run along the terms, and are summed at the
// end, so both operands are read where they lie and no lane is idle for want of columns.
#pragma once

#include "kernels/vectors.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// Operands has:
//   rows(), columns()            how many there are
//   row(r), column(c)            where each starts
//   for_each_run(body)           calls body(offset in a row, offset in a column, terms side by
//   side) put(c, first, sums, count)   stores a column's sums with so many rows
template <class T, class Operands>
class DotBlocks {
 public:
  // A few rows go through all columns while they are in L1.
  static void multiply(const Operands& given) {
    const Operands p = given;  // which no store can then seem to change
    for (Index row = 0; row < p.rows(); row += block_rows(1))
      multiply_rows<kMostColumns>(p, 0, {row, lesser(row + block_rows(1), p.rows())});
  }

 private:
  static constexpr int kMostColumns = kRegisters / 8;

  // Eight sums hide the latency of a multiply-add, and half of the registers hold the most.
  static constexpr int rows_abreast(int columns) { return columns == 1 ? 8 : 4; }
  // Summing lanes costs least for as many sums as a vector has lanes.
  static constexpr int block_rows(int columns) {
    return greater(rows_abreast(columns), kLanes<T> / columns);
  }

  template <int kColumns>
  SPECCONV_INLINE static void multiply_rows(const Operands& p, Index column, Range rows) {
    for (; column + kColumns <= p.columns(); column += kColumns) {
      for (Index row = rows.begin; row < rows.end; row += block_rows(kColumns))
        multiply_block<kColumns>(p, column, row);
    }
    if constexpr (kColumns > 1) multiply_rows<kColumns / 2>(p, column, rows);
  }

  // Rows past the last repeat it.
  template <int kColumns>
  SPECCONV_INLINE static void multiply_block(const Operands& p, Index column, Index row) {
    constexpr int kAbreast = rows_abreast(kColumns), kRows = block_rows(kColumns);
    constexpr int kVectors = kColumns * kRows / kLanes<T>;
    Vec<T> sums[kVectors][kLanes<T>] = {};
    static_for<kRows / kAbreast>([&](auto part) SPECCONV_INLINE_LAMBDA {
      if (row + part * kAbreast >= p.rows()) return;
      const T* rows[kAbreast];
      SPECCONV_UNROLL
      for (int r = 0; r < kAbreast; ++r)
        rows[r] = p.row(lesser(row + part * kAbreast + r, p.rows() - 1));
      p.for_each_run([&](Index in_row, Index in_column, Index terms) SPECCONV_INLINE_LAMBDA {
        for_vectors<T>({0, terms}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
          Vec<T> factors[kColumns];
          SPECCONV_UNROLL
          for (int c = 0; c < kColumns; ++c)
            factors[c] = in_register<T>(access.get(p.column(column + c) + (in_column + i)));
          SPECCONV_UNROLL
          for (int r = 0; r < kAbreast; ++r) {
            const Vec<T> values = in_register<T>(access.get(rows[r] + (in_row + i)));
            SPECCONV_UNROLL
            for (int c = 0; c < kColumns; ++c) {
              const int number = c * kRows + part * kAbreast + r;
              sums[number / kLanes<T>][number % kLanes<T>] += values * factors[c];
            }
          }
        });
      });
    });
    T totals[kColumns * kRows];
    SPECCONV_UNROLL
    for (int v = 0; v < kVectors; ++v) store(totals + v * kLanes<T>, sum_each<T>(sums[v]));
    SPECCONV_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      const T* const own = totals + c * kRows;
      row + kRows <= p.rows() ? p.put(column + c, row, own, kRows)
                              : p.put(column + c, row, own, p.rows() - row);
    }
  }
};

}  // namespace specconv::kernels::SPECCONV_ISA

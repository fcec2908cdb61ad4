// The product of a few states and a matrix. Lanes run along the rows, and are summed at the end.
#pragma once

#include "kernels/recurrent.hpp"
#include "kernels/vectors.hpp"

namespace specconv::kernels::SPECCONV_ISA::recurrent {

// So many rows are read together. They times the samples fill half of the registers with sums.
inline constexpr int kRowsAbreast = 4;
inline constexpr int kMostSamples = kRegisters / 2 / kRowsAbreast;

// Summing lanes costs least for as many sums as a vector has lanes.
template <class T, int kSamples>
inline constexpr int kBlockRows = greater(kRowsAbreast, kLanes<T> / kSamples);

template <class T, int kSamples>
SPECCONV_INLINE void multiply_block(const StateProducts<T>& p, Index sample, Index row) {
  constexpr int kRows = kBlockRows<T, kSamples>, kVectors = kSamples * kRows / kLanes<T>;
  Vec<T> sums[kVectors][kLanes<T>] = {};
  static_for<kRows / kRowsAbreast>([&](auto part) SPECCONV_INLINE_LAMBDA {
    const T* rows[kRowsAbreast];
    SPECCONV_UNROLL
    for (int r = 0; r < kRowsAbreast; ++r)
      rows[r] = p.weights + lesser(row + part * kRowsAbreast + r, p.rows - 1) * p.weight_stride;
    for_vectors<T>({0, p.depth}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      Vec<T> states[kSamples];
      SPECCONV_UNROLL
      for (int s = 0; s < kSamples; ++s)
        states[s] = in_register<T>(access.get(p.states + (sample + s) * p.state_stride + i));
      SPECCONV_UNROLL
      for (int r = 0; r < kRowsAbreast; ++r) {
        const Vec<T> weights = in_register<T>(access.get(rows[r] + i));
        SPECCONV_UNROLL
        for (int s = 0; s < kSamples; ++s) {
          const int number = s * kRows + part * kRowsAbreast + r;
          sums[number / kLanes<T>][number % kLanes<T>] += weights * states[s];
        }
      }
    });
  });
  T totals[kSamples * kRows];
  SPECCONV_UNROLL
  for (int v = 0; v < kVectors; ++v) store(totals + v * kLanes<T>, sum_each<T>(sums[v]));
  SPECCONV_UNROLL
  for (int s = 0; s < kSamples; ++s) {
    T* const out = p.out + (sample + s) * p.out_stride + row;
    if (row + kRows <= p.rows) {
      __builtin_memcpy(out, totals + s * kRows, kRows * sizeof(T));
    } else {
      __builtin_memcpy(out, totals + s * kRows, (p.rows - row) * sizeof(T));
    }
  }
}

// Takes a few rows through the samples from `first` on, while those rows are in L1.
template <class T, int kSamples>
SPECCONV_INLINE void multiply_rows(const StateProducts<T>& p, Index first, Range rows) {
  for (; first + kSamples <= p.samples; first += kSamples) {
    for (Index row = rows.begin; row < rows.end; row += kBlockRows<T, kSamples>)
      multiply_block<T, kSamples>(p, first, row);
  }
  if constexpr (kSamples > 1) multiply_rows<T, kSamples / 2>(p, first, rows);
}

template <class T>
void multiply(const StateProducts<T>& given) {
  const StateProducts<T> p = given;  // which no store can then seem to change
  for (Index row = 0; row < p.rows; row += kBlockRows<T, 1>)
    multiply_rows<T, kMostSamples>(p, 0, {row, lesser(row + kBlockRows<T, 1>, p.rows)});
}

}  // namespace specconv::kernels::SPECCONV_ISA::recurrent

// Linear layers and the loss, with samples in the lanes.
#pragma once

#include "kernels/elementary.hpp"

namespace specconv::kernels::SPECCONV_ISA::layers {

template <class T, int kRows, int kVectors, class Access>
SPECCONV_INLINE void multiply_block(const DenseProduct<T>& p, Index row, Index column,
                                    Access access) {
  T* const c = p.c + row * p.columns + column;
  Vec<T> sums[kRows][kVectors];
  SPECCONV_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vec<T> bias = splat(p.bias != nullptr ? p.bias[row + r] : T(0));
    SPECCONV_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = p.accumulate ? access.get(c + r * p.columns + v * kLanes<T>) + bias : bias;
    }
  }
  const T* a = p.a + row * p.a_row_stride;
  const T* b = p.b + column;
  for (Index k = 0; k < p.depth; ++k, a += p.a_depth_stride, b += p.columns) {
    SPECCONV_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec<T> factor = splat(a[r * p.a_row_stride]);
      SPECCONV_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] += factor * access.get(b + v * kLanes<T>);
    }
  }
  SPECCONV_UNROLL
  for (int r = 0; r < kRows; ++r) {
    SPECCONV_UNROLL
    for (int v = 0; v < kVectors; ++v) access.put(c + r * p.columns + v * kLanes<T>, sums[r][v]);
  }
}

// One strip of columns, from `row` down, in blocks that halve in height as the rows run out.
template <class T, int kRows, int kVectors, class Access>
SPECCONV_INLINE void multiply_strip(const DenseProduct<T>& p, Index row, Index column,
                                    Access access) {
  for (; row + kRows <= p.rows; row += kRows) {
    multiply_block<T, kRows, kVectors>(p, row, column, access);
  }
  if constexpr (kRows > 1) multiply_strip<T, kRows / 2, kVectors>(p, row, column, access);
}

template <class T>
void multiply(const DenseProduct<T>& product) {
  const DenseProduct<T> p = product;  // a copy, which stores cannot alias
  constexpr int kWide = kRegisters / 8;
  constexpr Index kStrip = Index{kWide} * kLanes<T>;
  Index column = 0;
  for (; column + kStrip <= p.columns; column += kStrip) {
    multiply_strip<T, 5, kWide>(p, 0, column, WholeVector<T>{});
  }
  // Ten rows hide the latency of two FMA units, and their addresses still fit in registers.
  for_vectors<T>({column, p.columns}, [&](Index at, auto access) SPECCONV_INLINE_LAMBDA {
    multiply_strip<T, 10, 1>(p, 0, at, access);
  });
}

template <class T>
void transpose_matrix(const Transposition<T>& transposition) {
  const Transposition<T> t = transposition;
  constexpr Index kSide = kLanes<T>;
  for (Index row = 0; row < t.rows; row += kSide) {
    const Index rows = lesser(kSide, t.rows - row);
    for (Index column = 0; column < t.columns; column += kSide) {
      const Index columns = lesser(kSide, t.columns - column);
      const T* from = t.from + row * t.from_stride + column;
      T* to = t.to + column * t.to_stride + row;
      Vec<T> block[kSide];
      SPECCONV_UNROLL
      for (int i = 0; i < kSide; ++i) {
        block[i] =
            i < rows ? load_lanes(from + i * t.from_stride, bit_range(0, columns)) : Vec<T>{};
      }
      transpose<T>(block);
      SPECCONV_UNROLL
      for (int i = 0; i < kSide; ++i) {
        if (i < columns) store_lanes(to + i * t.to_stride, block[i], bit_range(0, rows));
      }
    }
  }
}

template <class T>
void add_lane_sums(const T* vectors, T* sums, Index count) {
  for (Index i = 0; i < count; ++i) sums[i] += sum_lanes<T>(load(vectors + i * kLanes<T>));
}

template <class T>
LossSums softmax_loss(const LossBlock<T>& block) {
  const Vec<T> labels = load(block.labels);
  const Bits<T> present = (labels >= 0) & (labels < static_cast<T>(block.classes));
  const Vec<T> one = splat(T(1));
  const auto logit = [&](Index k) { return load(block.logits + k * kLanes<T>); };
  const auto is_label = [&](Index k) { return labels == static_cast<T>(k); };

  Vec<T> top = logit(0);
  Vec<T> winner{};
  for (Index k = 1; k < block.classes; ++k) {
    winner = blend<T>(logit(k) > top, splat(static_cast<T>(k)), winner);
    top = blend<T>(logit(k) > top, logit(k), top);
  }
  Vec<T> total{};
  Vec<T> labelled{};
  for (Index k = 0; k < block.classes; ++k) {
    total += exponential<T>(logit(k) - top);
    labelled = blend<T>(is_label(k), logit(k) - top, labelled);
  }
  const auto probability = [&](Index k) { return exponential<T>(logit(k) - top) / total; };

  Vec<T> loss{};
  Vec<T> mean_error{};  // weighted by probability: the common term of softmax's Jacobian
  if (block.squared) {
    for (Index k = 0; k < block.classes; ++k) {
      const Vec<T> p = probability(k);
      const Vec<T> error = p - blend<T>(is_label(k), one);
      loss += T(0.5) * error * error;
      mean_error += p * error;
    }
  } else {
    loss = logarithm<T>(total) - labelled;
  }
  for (Index k = 0; block.gradient != nullptr && k < block.classes; ++k) {
    const Vec<T> p = probability(k);
    const Vec<T> error = p - blend<T>(is_label(k), one);
    const Vec<T> slope = block.squared ? p * (error - mean_error) : error;
    store(block.gradient + k * kLanes<T>, blend<T>(present, slope * block.gradient_scale));
  }
  return {sum_lanes<T>(blend<T>(present, loss)), sum_lanes<T>(blend<T>(winner == labels, one))};
}

}  // namespace specconv::kernels::SPECCONV_ISA::layers

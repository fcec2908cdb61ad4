// The matrix product of products.hpp, blocked in registers.
#pragma once

#include "kernels/products.hpp"
#include "kernels/products/algebra.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// Which operands are scalars, to be broadcast; the others are vectors.
enum class Scalars { kLeft, kRight, kNone, kOut };

// kBlockSums values are summed at once, in up to kPanel columns.
template <class Algebra, Scalars kScalars, int kPanel, int kBlockSums>
class BlockedContraction {
  using T = typename Algebra::Element;
  using Value = typename Algebra::Value;

 public:
  static constexpr Contractor<T> contractor() { return {run, kBlock}; }

 private:
  static constexpr Index kWidth = Algebra::kParts * kLanes<T>;
  static constexpr Index kRightWidth = kScalars == Scalars::kRight ? 1 : kWidth;
  static constexpr Index kOutWidth =
      kScalars == Scalars::kOut ? 1 : sizeof(Algebra::total({})) / sizeof(T);
  static constexpr Index kLineElements = kCacheLineBytes / sizeof(T);
  // Each row takes a pointer, and x86-64 has few to spare.
  static constexpr int kMaxRows = 8;

  static constexpr RegisterBlock kBlock = {kPanel, kBlockSums, kMaxRows, Algebra::kMultiplications};

  static constexpr int rows_for(int columns) { return static_cast<int>(kBlock.rows_for(columns)); }

  // `block` is exactly kRows by kColumns. One line from `upcoming` is prefetched at each step.
  template <int kRows, int kColumns>
  static void run_block(const Contraction<T>& block, const T* upcoming) {
    const T* rows[kRows];
    typename Algebra::Sum sums[kRows][kColumns];
    SPECCONV_UNROLL
    for (int r = 0; r < kRows; ++r) {
      rows[r] = block.left + block.row_offsets[r];
      SPECCONV_UNROLL
      for (int c = 0; c < kColumns; ++c) sums[r][c] = {};
    }
    if constexpr (kScalars == Scalars::kLeft) {
      SPECCONV_UNROLL
      for (int r = 0; r < kRows; ++r) {
        SPECCONV_UNROLL
        for (int i = 0; i < kColumns * kOutWidth; i += kLineElements) {
          __builtin_prefetch(block.out + r * block.out_row_stride + i);
        }
      }
    }
    const T* right = block.right;
    const Index right_stride = block.right_depth_stride;
    const Index* offset = block.depth_offsets;
    const Index* const end = offset + block.depth;
    do {
      if constexpr (kScalars == Scalars::kLeft) {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += kLineElements;
      }
      const Index along = *offset;
      Value columns[kColumns];
      SPECCONV_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        const T* at = right + c * kRightWidth;
        columns[c] = kScalars == Scalars::kRight ? Value::broadcast(at, 1) : Value::loaded(at);
        columns[c] = columns[c].in_registers();
      }
      SPECCONV_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const T* at = rows[r] + along;
        Value left =
            kScalars == Scalars::kLeft ? Value::broadcast(at, kLanes<T>) : Value::loaded(at);
        if constexpr (kColumns * Algebra::kParts > 1) left = left.in_registers();
        SPECCONV_UNROLL
        for (int c = 0; c < kColumns; ++c) Algebra::add_product(sums[r][c], left, columns[c]);
      }
      right += right_stride;
    } while (++offset != end);

    T* const out = block.out;
    const Index out_stride = block.out_row_stride;
    const auto write = [&](bool accumulate) SPECCONV_INLINE_LAMBDA {
      SPECCONV_UNROLL
      for (int r = 0; r < kRows; ++r) {
        SPECCONV_UNROLL
        for (int c = 0; c < kColumns; ++c) {
          T* at = out + r * out_stride + c * kOutWidth;
          if constexpr (kScalars == Scalars::kOut) {
            *at = (accumulate ? *at : 0) + sum_lanes<T>(sums[r][c].part[0]);
          } else {
            Algebra::total(sums[r][c]).store_to(at, accumulate);
          }
        }
      }
    };
    block.accumulate ? write(true) : write(false);
  }

  struct Blocks {
    void (*of[kPanel][kMaxRows])(const Contraction<T>&, const T*) = {};

    constexpr Blocks() { add<rows_for(kPanel), kPanel>(); }

    template <int kRows, int kColumns>
    constexpr void add() {
      of[kColumns - 1][kRows - 1] = run_block<kRows, kColumns>;
      if constexpr (kRows > 1) {
        add<kRows - 1, kColumns>();
      } else if constexpr (kColumns > 1) {
        add<rows_for(kColumns - 1), kColumns - 1>();
      }
    }
  };

  // All rows of one panel. Meanwhile it prefetches what follows the panel, which is the next one
  // wherever the right operand is packed.
  static void run_panel(Contraction<T> panel) {
    static constexpr Blocks kBlocks;
    const Index most_rows = rows_for(static_cast<int>(panel.columns));
    const Index panel_elements = panel.depth * panel.right_depth_stride;
    const bool packed = panel.right_depth_stride <= kPanel * kRightWidth;
    Index prefetched = packed ? 0 : panel_elements;
    for (Index left_over = panel.rows; left_over > 0;) {
      // Two blocks of half the rows are faster than a full one and a tiny one.
      const Index rows = left_over >= 2 * most_rows ? most_rows
                         : left_over > most_rows    ? (left_over + 1) / 2
                                                    : left_over;
      const T* upcoming =
          panel.right + (prefetched < panel_elements ? panel_elements + prefetched : 0);
      kBlocks.of[panel.columns - 1][rows - 1](panel, upcoming);
      prefetched += panel.depth * kLineElements;
      panel.row_offsets += rows;
      panel.out += rows * panel.out_row_stride;
      left_over -= rows;
    }
  }

  static void run(const Contraction<T>& whole) {
    for (Index p = 0; p * kPanel < whole.columns; ++p) {
      for (Index d = 0; d < whole.depth; d += kDepthChunk) {
        Contraction<T> panel = whole;
        panel.depth_offsets += d;
        panel.right += p * whole.right_panel_stride + d * whole.right_depth_stride;
        panel.out += p * whole.out_panel_stride;
        panel.depth = lesser(kDepthChunk, whole.depth - d);
        panel.columns = lesser<Index>(kPanel, whole.columns - p * kPanel);
        panel.accumulate = whole.accumulate || d > 0;
        run_panel(panel);
      }
    }
  }
};

}  // namespace specconv::kernels::SPECCONV_ISA

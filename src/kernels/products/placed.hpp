// The product of in_place.hpp, blocked in registers.
#pragma once

#include "kernels/epilogue/block.hpp"
#include "kernels/in_place.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// What the operands hold, and how they multiply.
template <class T>
struct PlainOperands {
  using Left = T;
  using Right = T;
  static constexpr bool kWritesEitherType = false;

  SPECCONV_INLINE static Vec<T> broadcast(const T* from) { return splat(*from); }
  SPECCONV_INLINE static Vec<T> add_product(Vec<T> sum, Vec<T> a, Vec<T> b) { return sum + a * b; }
};

// kBlockSums vectors are summed at once, in up to kWidestPanel columns.
template <class T, Spread kSpread, int kWidestPanel, int kBlockSums,
          class Operands = PlainOperands<T>>
class PlacedBlocks {
  using Left = typename Operands::Left;
  using Right = typename Operands::Right;

 public:
  static constexpr PlacedKernel<T> kernel() {
    PlacedKernel<T> kernel{multiply, nullptr, kPanel, {}, {}, 0};
    if constexpr (kSpread == Spread::kScalar) kernel.copy = copy;
    for (int vectors = 1; vectors <= kPanel; ++vectors)
      kernel.block_rows[vectors] = rows_for(vectors);
    return kernel;
  }

 private:
  static constexpr Index kWidth = kLanes<T>;
  static constexpr Index kLineElements = kCacheLineBytes / sizeof(Right);
  static constexpr int kPanel = kIsSmall ? lesser(kWidestPanel, 2) : kWidestPanel;
  // Each row takes a pointer, and x86-64 has few to spare.
  static constexpr int kMaxRows = kIsSmall ? 2 : 8;

  static constexpr int rows_for(int vectors) { return lesser(kMaxRows, kBlockSums / vectors); }

  // Whole blocks of rows, by panels of one width.
  struct Batch {
    Range rows, panels;
    Index line;      // of each term's upcoming factors, which the first block prefetches
    unsigned lanes;  // of a ragged vector
  };

  // Calls body(a value of the type of the results and the residual).
  template <class Body>
  SPECCONV_INLINE static void with_out_type(const PlacedProduct<T>& p, const Body& body) {
    if constexpr (Operands::kWritesEitherType) {
      if (p.out_type == SC_BFLOAT16) return body(Bfloat16{});
    }
    body(T{});
  }

  template <bool kPrefetches, int kRows, int kVectors, class Access>
  SPECCONV_INLINE static void add_terms(const PlacedProduct<T>& p, const Left* const (&rows)[kRows],
                                        const Right* right, const Right* upcoming, Access access,
                                        BlockSums<T, kRows, kVectors>& sums) {
    [[maybe_unused]] const Bits<T> leaders = lane_numbers<T>() & -p.group_size;
    for (const Term *term = p.terms, *end = term + p.term_count; term != end; ++term) {
      if constexpr (kPrefetches) __builtin_prefetch(upcoming + term->right, 0, 2);
      const auto factors = Abreast<T, kVectors>::of(
          [&](int v) SPECCONV_INLINE_LAMBDA { return access.get(right + term->right, v); });
      const Index along = term->left;
      Vec<T> left{};
      sums.each([&](Vec<T>& sum, int r, int v) SPECCONV_INLINE_LAMBDA {
        if constexpr (kSpread != Spread::kScalar) {
          left = access.get(rows[r] + along, v);
        } else if (v == 0) {
          left = in_register<T>(Operands::broadcast(rows[r] + along));
        }
        if constexpr (kSpread == Spread::kMember) left = permute<T>(left, leaders + term->member);
        sum = Operands::add_product(sum, left, factors[v]);
      });
    }
  }

  template <int kRows, int kVectors, bool kIsRagged>
  static void run_blocks(const Finishing<T>& given, const Batch& batch) {
    const RowAccess<T, kVectors - kIsRagged> access{{batch.lanes}};
    for (Index row = batch.rows.begin, line = batch.line; row < batch.rows.end;
         row += kRows, ++line) {
      for (Index panel = batch.panels.begin; panel < batch.panels.end; ++panel) {
        const Finishing<T>& p = *opaque(&given);
        const BlockPlace at{row, panel * p.panel_vectors * kWidth, panel * p.out_panel_stride,
                            kRows};
        BlockSums<T, kRows, kVectors> sums;
        with_out_type(
            p, [&]<class Out>(Out) SPECCONV_INLINE_LAMBDA { sums.template prefetch<Out>(p, at); });
        const Left* const left = typed<Left>(p.left) + (kSpread == Spread::kScalar ? 0 : at.column);
        const Left* rows[kRows];
        unrolled<kRows>(
            [&](int r) SPECCONV_INLINE_LAMBDA { rows[r] = opaque(left + p.left_rows[row + r]); });
        for (int i = 0; !kIsSmall && kSpread != Spread::kScalar && i < p.ahead.left_count; ++i) {
          unrolled<kRows>([&](int r) SPECCONV_INLINE_LAMBDA {
            prefetch_row<kVectors>(rows[r] + p.ahead.left[i]);
          });
        }
        const Right* const right = typed<Right>(p.right) + panel * p.right_panel_stride;
        sums.clear();
        if (!kIsSmall && p.ahead.right != 0 && line * kLineElements < kVectors * kWidth) {
          add_terms<true>(p, rows, right, right + p.ahead.right + line * kLineElements, access,
                          sums);
        } else {
          add_terms<false>(p, rows, right, right, access, sums);
        }
        with_out_type(p, [&]<class Out>(Out) SPECCONV_INLINE_LAMBDA {
          sums.template finish<Out>(*opaque(&given), at, access);
        });
      }
    }
  }

  struct Blocks {
    // By whether the last vector is ragged, by vectors, and by rows.
    void (*of[2][kPanel + 1][kMaxRows + 1])(const Finishing<T>&, const Batch&) = {};

    constexpr Blocks() { add<rows_for(kPanel), kPanel>(); }

    template <int kRows, int kVectors>
    constexpr void add() {
      of[0][kVectors][kRows] = run_blocks<kRows, kVectors, false>;
      if constexpr (kWidth > 1) of[1][kVectors][kRows] = run_blocks<kRows, kVectors, true>;
      if constexpr (kRows > 1) {
        add<kRows - 1, kVectors>();
      } else if constexpr (kVectors > 1) {
        add<rows_for(kVectors - 1), kVectors - 1>();
      }
    }
  };

  static void copy(const StripCopy<T>& given) {
    constexpr Index kRowsAhead = 4;
    const auto [first, rows, count, columns, width, strips, strip_stride, type] = given;
    for (Index r = 0; r < count; ++r) {
      const T* const from = typed<T>(first) + rows[r];
      const T* const upcoming = typed<T>(first) + rows[lesser(r + kRowsAhead, count - 1)];
      T* to = strips + r * width;
      for (Index c = 0; c < columns; c += width, to += strip_stride) {
        for_vectors<T>({0, lesser(width, columns - c)},
                       [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
                         __builtin_prefetch(upcoming + c + i);
                         access.put(to + i, access.get(from + c + i));
                       });
      }
    }
  }

  static void multiply(const PlacedProduct<T>& product) {
    static constexpr Blocks kBlocks;
    if (product.rows == 0) return;
    const Finishing<T> p(product);
    const Index panels = p.columns / (p.panel_vectors * kWidth);
    const Index rest = p.columns % (p.panel_vectors * kWidth), ragged = rest % kWidth;
    // Rows are dealt evenly to blocks, since one with few sums waits for each multiply-add.
    const Index blocks = ceil_div<Index>(p.rows, rows_for(static_cast<int>(p.panel_vectors)));
    const Index tall_blocks = p.rows % blocks, short_rows = p.rows / blocks;
    // A narrower last panel follows after a few blocks, whose rows are then still in L1.
    constexpr Index kBlocksInBatch = 4;
    const Index most = panels > 0 && rest > 0 ? kBlocksInBatch : blocks;
    for (Index block = 0, row = 0, count = 0; block < blocks; block += count) {
      const Index height = short_rows + (block < tall_blocks ? 1 : 0);
      count = lesser(most, (block < tall_blocks ? tall_blocks : blocks) - block);
      const Range rows{row, row + count * height};
      if (panels > 0) kBlocks.of[0][p.panel_vectors][height](p, {rows, {0, panels}, block, 0});
      if (rest > 0) {
        kBlocks.of[ragged != 0][ceil_div(rest, kWidth)][height](
            p, {rows, {panels, panels + 1}, block, bit_range(0, ragged)});
      }
      row = rows.end;
    }
  }
};

}  // namespace specconv::kernels::SPECCONV_ISA

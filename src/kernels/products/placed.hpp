// The product of in_place.hpp, blocked in registers.
#pragma once

#include "kernels/epilogue/activation.hpp"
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
    PlacedKernel<T> kernel{multiply, nullptr, kPanel, {}};
    if constexpr (kSpread == Spread::kScalar) kernel.copy = copy;
    for (int vectors = 1; vectors <= kPanel; ++vectors)
      kernel.block_rows[vectors] = rows_for(vectors);
    return kernel;
  }

 private:
  static constexpr Index kWidth = kLanes<T>;
  static constexpr Index kLineElements = kCacheLineBytes / sizeof(Right);
  // Scalar code is for devices with little flash, and nothing to prefetch into.
  static constexpr bool kIsSmall = kWidth == 1;
  static constexpr int kPanel = kIsSmall ? lesser(kWidestPanel, 2) : kWidestPanel;
  // Each row takes a pointer, and x86-64 has few to spare.
  static constexpr int kMaxRows = kIsSmall ? 2 : 8;

  static constexpr int rows_for(int vectors) { return lesser(kMaxRows, kBlockSums / vectors); }

  struct Block {
    Index row, column;
    const Right* right;
    const Right* upcoming;
    Index out;       // an offset, which serves the residual too
    unsigned lanes;  // of a ragged vector
  };

  // Reads and writes vector v of a row, whose first kWhole vectors are whole.
  template <int kWhole>
  struct RowAccess {
    PartVector<T> part;

    template <class S>
    SPECCONV_INLINE Vec<T> get(const S* from, int v) const {
      return v < kWhole ? Stored<S>::get(from) : part.get(from);
    }
    template <class S>
    SPECCONV_INLINE void put(S* to, int v, Vec<T> vector) const {
      v < kWhole ? Stored<S>::put(to, vector) : part.put(to, vector);
    }
  };

  template <int kRows, int kVectors, class Body>
  SPECCONV_INLINE static void for_each_sum(const Body& body) {
    SPECCONV_UNROLL
    for (int r = 0; r < kRows; ++r) {
      SPECCONV_UNROLL
      for (int v = 0; v < kVectors; ++v) body(r, v);
    }
  }

  template <class S, int kRows, int kVectors, class Body>
  SPECCONV_INLINE static void for_each_line(const Body& body) {
    for_each_sum<kRows, kVectors>([&](int r, int v) SPECCONV_INLINE_LAMBDA {
      if (v * kWidth * sizeof(S) % kCacheLineBytes == 0) body(r, v);
    });
  }

  template <bool kPrefetches, int kRows, int kVectors, class Access>
  SPECCONV_INLINE static void add_terms(const PlacedProduct<T>& p, const Block& block,
                                        Access access, Vec<T> (&sums)[kRows][kVectors]) {
    const Left* rows[kRows];
    SPECCONV_UNROLL
    for (int r = 0; r < kRows; ++r) {
      rows[r] = typed<Left>(p.left) + p.left_rows[block.row + r] +
                (kSpread == Spread::kScalar ? 0 : block.column);
    }
    for (int i = 0; kSpread != Spread::kScalar && i < p.ahead.left_count; ++i) {
      for_each_line<Left, kRows, kVectors>(
          [&, ahead = p.ahead.left[i]](int r, int v)
              SPECCONV_INLINE_LAMBDA { __builtin_prefetch(rows[r] + ahead + v * kWidth); });
    }
    [[maybe_unused]] const Bits<T> leaders = lane_numbers<T>() & -p.group_size;
    const Right* const right = block.right;
    const Right* const upcoming = block.upcoming;
    for (const Term *term = p.terms, *end = term + p.term_count; term != end; ++term) {
      if constexpr (kPrefetches) __builtin_prefetch(upcoming + term->right, 0, 2);
      Vec<T> factors[kVectors];
      SPECCONV_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        factors[v] = in_register<T>(access.get(right + term->right + v * kWidth, v));
      }
      const Index along = term->left;
      SPECCONV_UNROLL
      for (int r = 0; r < kRows; ++r) {
        Vec<T> left{};
        if constexpr (kSpread == Spread::kScalar)
          left = in_register<T>(Operands::broadcast(rows[r] + along));
        SPECCONV_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          if constexpr (kSpread != Spread::kScalar)
            left = access.get(rows[r] + along + v * kWidth, v);
          if constexpr (kSpread == Spread::kMember) left = permute<T>(left, leaders + term->member);
          sums[r][v] = Operands::add_product(sums[r][v], left, factors[v]);
        }
      }
    }
  }

  // Calls body(a value of the type of the results and the residual).
  template <class Body>
  SPECCONV_INLINE static void with_out_type(const PlacedProduct<T>& p, const Body& body) {
    if constexpr (Operands::kWritesEitherType) {
      if (p.out_type == SC_BFLOAT16) return body(Bfloat16{});
    }
    body(T{});
  }

  template <int kRows, int kVectors, bool kIsRagged>
  static void run_block(const PlacedProduct<T>& p, const Block& block) {
    const RowAccess<(kIsRagged ? kVectors - 1 : kVectors)> access{{block.lanes}};
    const auto each = [](const auto& body)
                          SPECCONV_INLINE_LAMBDA { for_each_sum<kRows, kVectors>(body); };
    const auto place = [rows = p.out_rows + block.row, out = block.out](int r, int v)
                           SPECCONV_INLINE_LAMBDA { return rows[r] + out + v * kWidth; };
    const auto prefetch = [&](const void* tensor) SPECCONV_INLINE_LAMBDA {
      with_out_type(p, [&]<class Out>(Out) SPECCONV_INLINE_LAMBDA {
        for_each_line<Out, kRows, kVectors>([&](int r, int v) SPECCONV_INLINE_LAMBDA {
          __builtin_prefetch(typed<Out>(tensor) + p.ahead.out + place(r, v));
        });
      });
    };
    if constexpr (!kIsSmall) {
      prefetch(p.out);
      if (p.epilogue != nullptr && p.epilogue->residual != nullptr) prefetch(p.epilogue->residual);
    }

    Vec<T> sums[kRows][kVectors];
    each([&](int r, int v) SPECCONV_INLINE_LAMBDA { sums[r][v] = Vec<T>{}; });
    if (!kIsSmall && p.ahead.right != 0) {
      add_terms<true>(p, block, access, sums);
    } else {
      add_terms<false>(p, block, access, sums);
    }

    const auto add = [&](const void* tensor) SPECCONV_INLINE_LAMBDA {
      with_out_type(p, [&]<class Out>(Out) SPECCONV_INLINE_LAMBDA {
        each([&](int r, int v) SPECCONV_INLINE_LAMBDA {
          sums[r][v] += access.get(typed<Out>(tensor) + place(r, v), v);
        });
      });
    };
    if (p.accumulate) add(p.out);
    if (const Epilogue<T>* e = p.epilogue) {
      if (kSpread == Spread::kScalar && p.rows_are_channels) {
        SPECCONV_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Vec<T> scale = splat(e->scale != nullptr ? e->scale[block.row + r] : T(1));
          const Vec<T> bias = splat(e->bias != nullptr ? e->bias[block.row + r] : T(0));
          SPECCONV_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[r][v] = sums[r][v] * scale + bias;
        }
      } else {
        SPECCONV_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const Index column = block.column + v * kWidth;
          const Vec<T> scale = e->scale != nullptr ? access.get(e->scale + column, v) : splat(T(1));
          const Vec<T> bias = e->bias != nullptr ? access.get(e->bias + column, v) : Vec<T>{};
          SPECCONV_UNROLL
          for (int r = 0; r < kRows; ++r) sums[r][v] = sums[r][v] * scale + bias;
        }
      }
      if (e->residual != nullptr) add(e->residual);
      if (Clipping<T>::covers(e->activation)) {
        const Clipping<T> clip(*e);
        each([&](int r, int v) SPECCONV_INLINE_LAMBDA { sums[r][v] = clip(sums[r][v]); });
      }
    }
    with_out_type(p, [&]<class Out>(Out) SPECCONV_INLINE_LAMBDA {
      Out* outs[kRows];
      for_each_sum<kRows, 1>(
          [&](int r, int) SPECCONV_INLINE_LAMBDA { outs[r] = typed<Out>(p.out) + place(r, 0); });
      each([&](int r, int v)
               SPECCONV_INLINE_LAMBDA { access.put(outs[r] + v * kWidth, v, sums[r][v]); });
    });
  }

  struct Blocks {
    // By whether the last vector is ragged, by vectors, and by rows.
    void (*of[2][kPanel + 1][kMaxRows + 1])(const PlacedProduct<T>&, const Block&) = {};

    constexpr Blocks() { add<rows_for(kPanel), kPanel>(); }

    template <int kRows, int kVectors>
    constexpr void add() {
      of[0][kVectors][kRows] = run_block<kRows, kVectors, false>;
      if constexpr (kWidth > 1) of[1][kVectors][kRows] = run_block<kRows, kVectors, true>;
      if constexpr (kRows > 1) {
        add<kRows - 1, kVectors>();
      } else if constexpr (kVectors > 1) {
        add<rows_for(kVectors - 1), kVectors - 1>();
      }
    }
  };

  // The activations that take too many registers run on the stored rows, which are in L1.
  static void activate(const PlacedProduct<T>& p, Range rows) {
    const Epilogue<T>* e = p.epilogue;
    if (e == nullptr || e->activation == SC_ACTIVATION_NONE || Clipping<T>::covers(e->activation))
      return;
    with_out_type(p, [&]<class Out>(Out) {
      activate_rows(typed<Out>(p.out), p.out_rows + rows.begin, rows.size(), p.columns, *e);
    });
  }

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

  static void multiply(const PlacedProduct<T>& p) {
    static constexpr Blocks kBlocks;
    const Index most_rows = rows_for(static_cast<int>(p.panel_vectors));
    const Index panel_columns = p.panel_vectors * kWidth;
    const Index panel_lines = ceil_div(panel_columns, kLineElements);
    // Each block of rows prefetches one line of each term's upcoming panel.
    Index line = 0;
    for (Index row = 0; row < p.rows;) {
      // Two blocks of half the rows are faster than a full one and a tiny one.
      const Index left_over = p.rows - row;
      const Index rows = left_over >= 2 * most_rows ? most_rows
                         : left_over > most_rows    ? (left_over + 1) / 2
                                                    : left_over;
      while ((line + 1) * p.rows <= row * panel_lines) ++line;
      for (Index panel = 0, column = 0; column < p.columns; ++panel, column += panel_columns) {
        const Index columns = lesser(panel_columns, p.columns - column);
        const Index ragged = columns % kWidth;
        const Right* right = typed<Right>(p.right) + panel * p.right_panel_stride;
        const Right* upcoming = right + p.ahead.right + line * kLineElements;
        const Index out = panel * p.out_panel_stride;
        kBlocks.of[ragged != 0][ceil_div(columns, kWidth)][rows](
            p, {row, column, right, upcoming, out, bit_range(0, ragged)});
      }
      activate(p, {row, row + rows});
      row += rows;
    }
  }
};

}  // namespace specconv::kernels::SPECCONV_ISA

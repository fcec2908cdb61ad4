// From float32 to pairs of 16-bit integers. A pair travels in the bits of a float.
#pragma once

#include "kernels/epilogue/block.hpp"
#include "kernels/int16.hpp"
#include "kernels/stored.hpp"
#include "kernels/vectors.hpp"

namespace specconv::kernels::SPECCONV_ISA {

using Floats = Vec<float>;
inline constexpr Index kWidth = kLanes<float>;

// Sums of squares between these have neither overflowed nor lost much to underflow.
inline constexpr float kLeastSquares = 0x1p-80F, kMostSquares = 0x1p100F;
// A float of this size has no fraction, and its low bits are those of an integer.
inline constexpr float kRounder = 0x1.8p23F;

// The norm to which so many terms may be scaled, if rounding must leave it under 2^15. Each term
// moves by 1 at most, and their squares were summed in float32.
inline float norm_limit(Index terms) {
  return (0x1p15F - __builtin_sqrtf(static_cast<float>(terms))) * 0.998F;
}

SPECCONV_INLINE Floats rounded_pair(Floats first, Floats second, Floats factor) {
  const Words low = words_of(first * factor + kRounder),
              high = words_of(second * factor + kRounder);
  return floats_of((low & 0xFFFF) | high << 16);
}

// Member 0 or 1 of each pair.
SPECCONV_INLINE Floats member_of(Floats pairs, int member) {
  const auto high = __builtin_bit_cast(Bits<float>, words_of(pairs) << (member == 0 ? 16 : 0));
  return __builtin_convertvector(high >> 16, Floats);
}

SPECCONV_INLINE bool any_lane(Bits<float> mask) {
  return nonzero_lanes<float>(blend<float>(mask, splat(1.0F))) != 0;
}

SPECCONV_INLINE Floats larger(Floats a, Floats b) { return a > b ? a : b; }

SPECCONV_INLINE Bits<float> has_fraction(Floats x) {
  const Floats size = absolute<float>(x);
  return (size < 0x1p23F) & (in_register<float>(size + 0x1p23F) - 0x1p23F != size);
}

// What a vector of columns needs of its terms to choose its scales.
struct ColumnSizes {
  Floats squares{}, peak{};

  SPECCONV_INLINE void add(Floats first, Floats second) {
    squares += first * first + second * second;
    peak = larger(peak, larger(absolute<float>(first), absolute<float>(second)));
  }

  SPECCONV_INLINE bool are_ordinary() const { return !any_lane(~(squares <= kMostSquares)); }

  // Tiny columns get coarser scales, which shows unless others are far larger.
  SPECCONV_INLINE bool has_large_one() const {
    return any_lane(squares >= 0x1p20F * kLeastSquares);
  }

  // What each unit stands for, if the norm may come to `limit`.
  SPECCONV_INLINE Floats scales(Index terms, float limit) const {
    const Floats top = larger(peak, splat(0x1p-100F));
    const Floats norm = squares >= kLeastSquares ? square_root<float>(squares)
                                                 : top * __builtin_sqrtf(static_cast<float>(terms));
    return larger(norm / limit, top / 32766.0F);
  }
};

inline void round_panel(float* panel, const Int16Panel& layout, Index columns) {
  const Index half = layout.run / 2, terms = layout.runs * layout.run;
  const auto for_pairs = [&](Index column, auto access, const auto& body) SPECCONV_INLINE_LAMBDA {
    for (Index run = 0; run < layout.runs; ++run) {
      float* at = panel + run * layout.run * layout.width + column;
      for (Index i = 0; i < half; ++i, at += layout.width)
        body(at, access.get(at), access.get(at + half * layout.width));
    }
  };
  float scales[kMostPanelVectors * kWidth];
  bool is_fit = true, has_large_one = false;
  // The mean magnitude over the root of the mean square: 0.8 for a bell, and 1 at most.
  Floats evenness{}, counted{};
  for_vectors<float>({0, columns}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
    ColumnSizes sizes;
    Floats magnitudes{};
    Bits<float> fractions{};
    for_pairs(column, access, [&](float*, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
      sizes.add(first, second);
      magnitudes += absolute<float>(first) + absolute<float>(second);
      fractions |= has_fraction(first) | has_fraction(second);
    });
    is_fit &= sizes.are_ordinary() && !any_lane(~fractions & (sizes.peak > 0));
    has_large_one |= sizes.has_large_one();
    const Bits<float> counts = sizes.squares >= kLeastSquares;
    const Floats most = square_root<float>(sizes.squares * static_cast<float>(terms));
    evenness += blend<float>(counts, magnitudes / most);
    counted += blend<float>(counts, splat(1.0F));
    // The left operand's norm is under 2^15, so this one may come to 2^16.
    store(scales + column, sizes.scales(terms, 2 * norm_limit(terms)));
  });
  constexpr float kLeastEvenness = 0.25F;
  if (!is_fit || !has_large_one || sum_lanes<float>(evenness - counted * kLeastEvenness) < 0) {
    if (layout.is_rounded(panel)) panel[layout.mark()] = __builtin_nanf("");
    return;
  }
  for_vectors<float>({0, columns}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
    const Floats factor = 1.0F / load(scales + column);
    // No weight becomes zero, which would make NaN of an infinite input.
    const auto scaled = [&](Floats weight) SPECCONV_INLINE_LAMBDA {
      const Floats size = larger(absolute<float>(weight * factor), splat(1.0F));
      return blend<float>(weight != 0, weight < 0 ? -size : size);
    };
    for_pairs(column, access, [&](float* to, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
      store(to, rounded_pair(scaled(first), scaled(second), splat(1.0F)));
    });
    store(panel + layout.scales() + column, load(scales + column));
  });
  __builtin_memcpy(panel + layout.mark(), &Int16Panel::kMark, sizeof(float));
}

// Columns whose terms start at these offsets, rounded to a row of `width` floats for each pair, and
// then one of scales. Returns false unless they are ordinary.
inline bool round_columns(const float* from, const Index* offsets, Index terms, Index columns,
                          float* to, Index width) {
  const Index pairs = ceil_div<Index>(terms, 2);
  bool are_ordinary = true, has_large_one = false;
  for_vectors<float>({0, columns}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
    const auto for_pairs = [&](const auto& body) SPECCONV_INLINE_LAMBDA {
      for (Index i = 0; i < terms / 2; ++i) {
        body(i, access.get(from + offsets[2 * i] + column),
             access.get(from + offsets[2 * i + 1] + column));
      }
      if (terms % 2 != 0) body(pairs - 1, access.get(from + offsets[terms - 1] + column), Floats{});
    };
    ColumnSizes sizes;
    for_pairs([&](Index, Floats first, Floats second)
                  SPECCONV_INLINE_LAMBDA { sizes.add(first, second); });
    are_ordinary &= sizes.are_ordinary();
    has_large_one |= sizes.has_large_one();
    const Floats scales = sizes.scales(terms, 1.41F * norm_limit(terms)), factor = 1.0F / scales;
    for_pairs([&](Index i, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
      store(to + i * width + column, rounded_pair(first, second, factor));
    });
    store(to + pairs * width + column, scales);
  });
  return are_ordinary && has_large_one;
}

// Real data shows a fraction in its first few values.
inline bool are_whole(const float* from, const Index* offsets, Index terms, Index columns) {
  Bits<float> fractions{};
  for (Index t = 0; t < terms && !any_lane(fractions); ++t) {
    for_vectors<float>({0, columns}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
      fractions |= has_fraction(access.get(from + offsets[t] + column));
    });
  }
  return !any_lane(fractions);
}

// A block of a product's rows. They go abreast, to share their loops, their roots and a division.
class RowRounder {
 public:
  SPECCONV_INLINE RowRounder(const PlacedProduct<float>& p, Index run, Range rows)
      : p_(p), run_(run), count_(rows.size()) {
    unrolled<kMostRows>([&](int r) SPECCONV_INLINE_LAMBDA {
      rows_[r] = typed<float>(p.left) + p.left_rows[rows.begin + lesser<Index>(r, count_ - 1)];
    });
  }

  // Writes a vector of scales. Returns a bit for each row that is neither rounded nor all zeros.
  // Its scale is zero.
  SPECCONV_INLINE unsigned round(float limit, float* to, Index stride, float* scales) const {
    Floats of_row[kWidth] = {};
    for_pairs([&](int r, Index, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
      of_row[r] = second * second + (first * first + of_row[r]);
    });
    const Floats squares = sum_each<float>(of_row), norms = square_root<float>(squares);
    const Bits<float> are_ordinary = (squares >= kLeastSquares) & (squares <= kMostSquares);
    store(scales, blend<float>(are_ordinary, norms * (1 / limit)));
    float factors[kWidth];
    store(factors, blend<float>(are_ordinary, limit / norms));
    for_pairs([&](int r, Index i, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
      store(to + r * stride + i, rounded_pair(first, second, splat(factors[r])));
    });
    const unsigned others = ~nonzero_lanes<float>(load(scales)) & bit_range(0, count_);
    return others == 0 ? 0 : others & nonzero_rows();
  }

 private:
  static constexpr int kMostRows = Int16Kernels::kMostBlockRows;

  // Calls body(row, the number of a vector's first pair, first terms, second terms).
  template <class Body>
  SPECCONV_INLINE void for_pairs(const Body& body) const {
    const Index half = run_ / 2;
    for (Index t = 0; t < p_.term_count; t += run_) {
      const Index start = p_.terms[t].left;
      for_vectors<float>({0, half}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
        unrolled_up_to<kMostRows>(count_, [&](int r) SPECCONV_INLINE_LAMBDA {
          body(r, t / 2 + i, access.get(rows_[r] + start + i),
               access.get(rows_[r] + start + half + i));
        });
      });
    }
  }

  SPECCONV_INLINE unsigned nonzero_rows() const {
    Floats of_row[kWidth] = {};
    for_pairs([&](int r, Index, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
      of_row[r] += absolute<float>(first) + absolute<float>(second);
    });
    return nonzero_lanes<float>(sum_each<float>(of_row));
  }

  const PlacedProduct<float>& p_;
  Index run_, count_;
  const float* rows_[kMostRows];
};

}  // namespace specconv::kernels::SPECCONV_ISA

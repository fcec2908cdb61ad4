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

// A vector of complex numbers takes two of pairs. The second, for the imaginary sums, is the first
// times i.
SPECCONV_INLINE void store_pairs(float* to, Floats pairs, bool is_complex) {
  store(to, pairs);
  if (is_complex)
    store(to + kWidth, floats_of(words_of(pairs) << 16 | (-(words_of(pairs) >> 16) & 0xFFFF)));
}

SPECCONV_INLINE void store_scales(float* to, Floats scales, bool is_complex) {
  store(to, scales);
  if (is_complex) store(to + kWidth, scales);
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
  const Index half = layout.run / 2, terms = layout.runs * layout.run, width = layout.width;
  const bool is_complex = layout.is_complex;
  const Index parts = is_complex ? 2 : 1, apart = is_complex ? kWidth : half * width;
  // Calls body(the pair's place, its first terms, its second terms).
  const auto for_pairs = [&](Index column, auto access, const auto& body) SPECCONV_INLINE_LAMBDA {
    float* to = panel + layout.start + parts * column;
    for (Index run = 0; run < layout.runs; ++run) {
      const float* at = to + run * half * width;
      for (Index i = 0; i < half; ++i, at += width, to += width)
        body(to, access.get(at), access.get(at + apart));
    }
  };
  columns /= parts;
  float scales[kMostPanelVectors * kWidth];
  bool is_fit = true, has_large_one = false;
  // The mean magnitude over the root of the mean square: 0.8 for a bell, and 1 at most.
  Floats evenness{}, counted{};
  for_vectors<float>({0, columns}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
    ColumnSizes sizes;
    Floats magnitudes{};
    for_pairs(column, access, [&](float*, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
      sizes.add(first, second);
      magnitudes += absolute<float>(first) + absolute<float>(second);
    });
    // Real weights show a fraction in their first term.
    Bits<float> are_whole =
        (sizes.peak > 0) & ~has_fraction(access.get(panel + layout.start + parts * column));
    if (any_lane(are_whole)) {
      for_pairs(column, access, [&](float*, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
        are_whole &= ~(has_fraction(first) | has_fraction(second));
      });
    }
    is_fit &= sizes.are_ordinary() && !any_lane(are_whole);
    has_large_one |= sizes.has_large_one();
    const Bits<float> counts = sizes.squares >= kLeastSquares;
    const Floats most = square_root<float>(sizes.squares * static_cast<float>(terms));
    evenness += blend<float>(counts, magnitudes / most);
    counted += blend<float>(counts, splat(1.0F));
    // The left operand's norm is under 2^15, so this one may come to 2^16.
    store(scales + column, sizes.scales(terms, 2 * norm_limit(terms)));
  });
  constexpr float kLeastEvenness = 0.25F;
  if (!is_fit || !has_large_one || sum_lanes<float>(evenness - counted * kLeastEvenness) < 0)
    return layout.leave_in_float32(panel);
  for_vectors<float>({0, columns}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
    const Floats factor = 1.0F / load(scales + column);
    // No weight becomes zero, which would make NaN of an infinite input.
    const auto scaled = [&](Floats weight) SPECCONV_INLINE_LAMBDA {
      const Floats size = larger(absolute<float>(weight) * factor, splat(1.0F));
      return blend<float>(weight != 0, floats_of(words_of(size) | (words_of(weight) & 0x80000000)));
    };
    for_pairs(column, access, [&](float* to, Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
      store_pairs(to, rounded_pair(scaled(first), scaled(second), splat(1.0F)), is_complex);
    });
    store_scales(panel + layout.scales() + parts * column, load(scales + column), is_complex);
  });
  __builtin_memcpy(panel + layout.mark(), &Int16Panel::kMark, sizeof(float));
}

// An operand of a correlation: columns whose terms start at these offsets.
struct Columns {
  const float* from;
  const Index* offsets;
  Index terms, count;
  bool is_complex;

  Index pairs() const { return is_complex ? terms : ceil_div<Index>(terms, 2); }

  // To a row of `width` floats for each pair, and then one of scales. Returns false unless they are
  // ordinary.
  bool round(float* to, Index width, bool is_right) const {
    const bool turns = is_complex && is_right;
    bool are_ordinary = true, has_large_one = false;
    for_vectors<float>({0, count}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
      ColumnSizes sizes;
      for_pairs(column, access, [&](Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
        sizes.add(first, second);
      });
      are_ordinary &= sizes.are_ordinary();
      has_large_one |= sizes.has_large_one();
      const Floats scales = sizes.scales(2 * pairs(), 1.41F * norm_limit(2 * pairs()));
      const Floats factor = 1.0F / scales;
      float* at = to + (turns ? 2 : 1) * column;
      for_pairs(column, access, [&](Floats first, Floats second) SPECCONV_INLINE_LAMBDA {
        store_pairs(at, rounded_pair(first, second, factor), turns);
        at += width;
      });
      store_scales(at, scales, turns);
    });
    return are_ordinary && has_large_one;
  }

  // Real data shows a fraction in its first few values.
  bool are_whole() const {
    Bits<float> fractions{};
    for (Index t = 0; t < terms && !any_lane(fractions); ++t) {
      for_vectors<float>({0, count}, [&](Index column, auto access) SPECCONV_INLINE_LAMBDA {
        fractions |= has_fraction(access.get(from + offsets[t] + column));
      });
    }
    return !any_lane(fractions);
  }

 private:
  template <class Access, class Body>
  SPECCONV_INLINE void for_pairs(Index column, Access access, const Body& body) const {
    const Index step = is_complex ? 1 : 2, whole_pairs = terms / step;
    const float* const first = from + (is_complex ? 2 : 1) * column;
    const float* const second = first + (is_complex ? kWidth : 0);
    const Index* at = offsets;
    for (Index i = 0; i < whole_pairs; ++i, at += step)
      body(access.get(first + at[0]), access.get(second + at[step - 1]));
    if (whole_pairs * step < terms) body(access.get(first + at[0]), Floats{});
  }
};

// A block of a product's rows. They go abreast, to share their loops, their roots and a division.
class RowRounder {
 public:
  SPECCONV_INLINE RowRounder(const PlacedProduct<float>& p, const Int16Panel& layout, Range rows)
      : p_(p), run_(layout.run), is_complex_(layout.is_complex), count_(rows.size()) {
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
    const Index half = run_ / 2, apart = is_complex_ ? kWidth : half;
    for (Index t = 0; t < p_.term_count; t += run_) {
      const Index start = p_.terms[t].left;
      for_vectors<float>({0, half}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
        const Index first = start + (is_complex_ ? 2 * i : i);
        unrolled_up_to<kMostRows>(count_, [&](int r) SPECCONV_INLINE_LAMBDA {
          body(r, t / 2 + i, access.get(rows_[r] + first), access.get(rows_[r] + first + apart));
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
  Index run_;
  bool is_complex_;
  Index count_;
  const float* rows_[kMostRows];
};

}  // namespace specconv::kernels::SPECCONV_ISA

// The product of in_place.hpp, with a window that slides along lines.
#pragma once

#include "kernels/epilogue/block.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// The other registers hold the weights of a row of taps.
inline constexpr int kSlidePositions = kRegisters / 2;

// A block is one vector of columns at some neighbouring positions.
template <class T, Spread kSpread, int kTaps, int kStride>
class SlidingBlocks {
 public:
  static void multiply(const PlacedProduct<T>& product, const Slide& slide) {
    Finishing<T> p(product);
    Index out_offsets[kSlidePositions];
    for (int x = 0; x < kSlidePositions; ++x) out_offsets[x] = x * slide.out_step;
    p.out_rows = out_offsets;
    // A matrix product uses each line of the cache for long, and follows the order of memory.
    // Others go down a strip, whose rows then stay in L1.
    const Index height = kSpread == Spread::kScalar ? 1 : p.rows;
    for (Index line = 0; line < p.rows; line += height)
      run_strips(p, slide, product.out_rows, {line, line + height});
  }

 private:
  static constexpr Index kWidth = kLanes<T>;
  using Sums = BlockSums<T, kSlidePositions, 1>;

  static constexpr Index reach(Index positions) { return (positions - 1) * kStride + kTaps; }

  // The same positions of some lines.
  struct Strip {
    const T *left, *right;  // at column 0
    const Index* out_lines;
    Range lines;
    Index out;
    Index positions;
    Range inside;  // and within their reach
  };

  SPECCONV_INLINE static void run_strips(const Finishing<T>& p, const Slide& slide,
                                         const Index* out_lines, Range lines) {
    const Index each = ceil_div(slide.positions, ceil_div<Index>(slide.positions, kSlidePositions));
    const Index panel_columns = p.panel_vectors * kWidth;
    const T* right = typed<T>(p.right);
    for (Index column = 0; column < p.columns;
         column += panel_columns, right += p.right_panel_stride) {
      const Index columns = lesser(panel_columns, p.columns - column);
      const Index whole = columns / kWidth * kWidth;
      for (Index x = 0, count = 0; x < slide.positions; x += count) {
        const Index first = x * kStride, padding = slide.inside.begin - first;
        // Only a block's first window is checked for padding, so one that is all padding goes
        // alone.
        count = padding < kTaps ? lesser(each, slide.positions - x) : 1;
        const Strip strip{
            typed<T>(p.left) + first * slide.left_step,
            right - column,
            out_lines,
            lines,
            x * slide.out_step,
            count,
            {padding, padding < kTaps ? lesser(slide.inside.end - first, reach(count)) : 0}};
        if (whole > 0) run_blocks<false>(p, slide, strip, {column, column + whole});
        if (whole < columns) run_blocks<true>(p, slide, strip, {column + whole, column + columns});
      }
    }
  }

  template <class Access>
  SPECCONV_INLINE static void add_terms(const PlacedProduct<T>& p, const Slide& slide, Range inside,
                                        const T* left, const T* right, Access access, Sums& sums) {
    [[maybe_unused]] const Bits<T> leaders = lane_numbers<T>() & -p.group_size;
    const Index left_step = slide.left_step, right_step = slide.right_step;
    for (const Term *term = p.terms, *end = term + p.term_count; term != end; ++term) {
      const T* from = right + term->right;
      const auto taps = Abreast<T, kTaps>::of([&](int) SPECCONV_INLINE_LAMBDA {
        return access.get(std::exchange(from, opaque(from + right_step)), 0);
      });
      from = left + term->left;
      // An image's planes come from memory, in more streams than the CPU follows.
      if constexpr (kSpread == Spread::kScalar) {
        unrolled<kStride>([&](int i) SPECCONV_INLINE_LAMBDA {
          __builtin_prefetch(from + p.ahead.left[0] + i * kSlidePositions);
        });
      }
      // Opaque, or the compiler would keep the outcome of each comparison in memory.
      const Index first = opaque(inside.begin), last = opaque(inside.end);
      unrolled_up_to<reach(kSlidePositions)>(last, [&](int i) SPECCONV_INLINE_LAMBDA {
        const T* const at = std::exchange(from, opaque(from + left_step));
        if (i < kTaps - 1 && i < first) [[unlikely]]
          return;
        Vec<T> value = in_register<T>(kSpread == Spread::kScalar ? splat(*at) : access.get(at, 0));
        if constexpr (kSpread == Spread::kMember) value = permute<T>(value, leaders + term->member);
        unrolled<kTaps>([&](int j) SPECCONV_INLINE_LAMBDA {
          const int x = (i - j) / kStride;
          if (i >= j && (i - j) % kStride == 0 && x < kSlidePositions)
            sums.of[x][0] += value * taps[j];
        });
      });
    }
  }

  template <bool kIsRagged>
  [[gnu::noinline]] static void run_blocks(const Finishing<T>& given, const Slide& slide,
                                           const Strip& strip, Range columns) {
    const RowAccess<T, kIsRagged ? 0 : 1> access{{bit_range(0, columns.size() % kWidth)}};
    for (Index line = strip.lines.begin; line < strip.lines.end; ++line) {
      for (Index column = columns.begin; column < columns.end; column += kWidth) {
        const Finishing<T>& p = *opaque(&given);
        const BlockPlace at{0, column, strip.out_lines[line] + strip.out + column, strip.positions};
        const T* const left =
            strip.left + p.left_rows[line] + (kSpread == Spread::kScalar ? 0 : column);
        Sums sums;
        sums.template prefetch<T>(p, at);
        for (int i = 0; kSpread != Spread::kScalar && i < p.ahead.left_count; ++i) {
          const T* from = left + p.ahead.left[i];
          unrolled_up_to<reach(kSlidePositions)>(
              opaque(strip.inside.end), [&, step = slide.left_step](int) SPECCONV_INLINE_LAMBDA {
                __builtin_prefetch(std::exchange(from, opaque(from + step)));
              });
        }
        sums.clear();
        add_terms(p, slide, strip.inside, left, strip.right + column, access, sums);
        sums.template finish<T>(*opaque(&given), at, access);
      }
    }
  }
};

// The kernel, and sliding windows of these widths. Only float32 vectors are worth their code.
template <Spread kSpread, int... kTaps, class T>
constexpr PlacedKernel<T> with_slides(PlacedKernel<T> kernel) {
  if constexpr (sizeof(T) == 4 && !kIsSmall) {
    ((kernel.slide[kTaps][1] = SlidingBlocks<T, kSpread, kTaps, 1>::multiply), ...);
    ((kernel.slide[kTaps][2] = SlidingBlocks<T, kSpread, kTaps, 2>::multiply), ...);
    kernel.slide_positions = kSlidePositions;
  }
  return kernel;
}

}  // namespace specconv::kernels::SPECCONV_ISA

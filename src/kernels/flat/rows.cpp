// Looks at the rows of a tensor, and moves them to and from a flat tile.
#include "kernels/flat.hpp"
#include "kernels/guards/kinds.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using flat::kWordBits;
using flat::Word;

// Lanes past the row's end repeat its last element.
template <class T>
SPECCONV_INLINE Vec<T> read(const Row<T>& row, Index first) {
  const T* at = row.data + first * row.stride;
  const Index last = row.count - first - 1;
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) SPECCONV_INLINE_LAMBDA {
    constexpr int kLast = kLanes<T> - 1;
    if (row.stride == 1) {
      if (last >= kLast) return load(at);
      const unsigned lanes = bit_range(0, last + 1);
      return lanes_of<T>(lanes) ? load_lanes(at, lanes) : splat(at[last]);
    }
    if (last < kLast) return Vec<T>{at[lesser<Index>(kLane, last) * row.stride]...};
    if (row.stride != -1) return Vec<T>{at[kLane * row.stride]...};
    const Vec<T> backwards = load(at - kLast);
    return Vec<T>(__builtin_shufflevector(backwards, backwards, (kLast - kLane)...));
  }
  (std::make_integer_sequence<int, kLanes<T>>{});
}

// Stores up to `count` lanes.
template <class T>
SPECCONV_INLINE void write(T* to, Vec<T> vector, Index count) {
  count >= kLanes<T> ? store(to, vector) : store_lanes(to, vector, bit_range(0, count));
}

template <class T>
SPECCONV_INLINE Vec<T> lower(Vec<T> a, Vec<T> b) {
  return a < b ? a : b;
}

// 0 for a whole number below the bound.
template <class T>
SPECCONV_INLINE Vec<T> unwholeness(Vec<T> magnitudes) {
  const Vec<T> bounded = lower<T>(magnitudes, splat(kWholeLimit<T> - 1));
  return absolute<T>(magnitudes - rounded_magnitude<T>(bounded));
}

template <class T>
class Selector {
 public:
  SPECCONV_INLINE explicit Selector(const flat::Selection<T>& selection)
      : selection_(selection),
        kept_(~to_bits<T>(splat(selection.sign == 0 ? T(-0.0) : T(0)))),
        flipped_(to_bits<T>(splat(selection.sign < 0 ? T(-0.0) : T(0)))) {}

  // Lane by lane, `yes` for a selected value and otherwise 0.
  SPECCONV_INLINE Vec<T> pick(Vec<T> values, Vec<T> yes) const {
    const Vec<T> key = from_bits<T>((to_bits<T>(values) & kept_) ^ flipped_);
    Vec<T> picked = key > selection_.above ? yes : Vec<T>{};
    picked = key <= selection_.up_to ? picked : Vec<T>{};
    if (selection_.only_whole)
      picked = unwholeness<T>(absolute<T>(values)) == 0 ? picked : Vec<T>{};
    return selection_.is_inverted ? from_bits<T>(to_bits<T>(picked) ^ to_bits<T>(yes)) : picked;
  }

 private:
  flat::Selection<T> selection_;
  Bits<T> kept_;
  Bits<T> flipped_;
};

template <class T>
void survey(Row<T> row, Index rows, Index distance, const flat::Selection<T>& selection,
            flat::Survey<T>& survey) {
  const Selector<T> selector(selection);
  Vec<T> lowest = splat(survey.lowest), highest = splat(survey.highest), peak = splat(survey.peak);
  Vec<T> least = splat(T(1)), nan{}, fraction{};
  const T* const first = row.data;
  for (Index r = 0; r < rows; ++r) {
    row.data = first + r * distance;
    const bool seeks_fraction = !survey.has_fraction;
    for (Index i = 0; i < row.count; i += kLanes<T>) {
      const Vec<T> values = read(row, i);
      const Vec<T> magnitudes = absolute<T>(values);
      lowest = lower<T>(values, lowest);
      highest = higher<T>(values, highest);
      least = lower<T>(magnitudes, least);
      peak = higher<T>(selector.pick(values, magnitudes), peak);
      nan = magnitudes >= 0 ? nan : values;
      if (!seeks_fraction) continue;
      const Vec<T> finite = magnitudes <= flat::kLargest<T> ? magnitudes : Vec<T>{};
      fraction = higher<T>(unwholeness<T>(finite), fraction);
    }
    survey.has_fraction |= nonzero_lanes<T>(fraction) != 0;
  }
  for (int l = 0; l < kLanes<T>; ++l) {
    survey.lowest = lesser(survey.lowest, lowest[l]);
    survey.highest = greater(survey.highest, highest[l]);
    survey.peak = greater(survey.peak, peak[l]);
  }
  survey.has_zero |= nonzero_lanes<T>(least) != bit_range(0, kLanes<T>);
  survey.has_nan |= nonzero_lanes<T>(nan) != 0;
}

template <class T>
void mark(Row<T> row, const flat::Selection<T>& selection, Word* mask, Index first_bit) {
  const Selector<T> selector(selection);
  mask += first_bit / kWordBits;
  for (Index done = 0, shift = first_bit % kWordBits; done < row.count; shift = 0) {
    const Index count = lesser(row.count - done, kWordBits - shift);
    Word word = 0;
    for (Index i = 0; i < count; i += kLanes<T>) {
      word |= Word{nonzero_lanes<T>(selector.pick(read(row, done + i), splat(T(1))))} << i;
    }
    *mask++ = (word & ~Word{0} >> (kWordBits - count)) << shift;
    done += count;
  }
}

template <class T>
void view(Row<T> row, const flat::View<T>& view, T* values) {
  const Selector<T> selector(view.selection);
  const auto map = [&](const auto& function) SPECCONV_INLINE_LAMBDA {
    for (Index i = 0; i < row.count; i += kLanes<T>) {
      write(values + i, function(read(row, i)), row.count - i);
    }
  };
  const T scale = view.scale;
  const T base = view.base;
  switch (view.form) {
    case flat::View<T>::kScaled:
      return map([&](Vec<T> x) SPECCONV_INLINE_LAMBDA { return selector.pick(x, x) * scale; });
    case flat::View<T>::kIndicator:
      return map([&](Vec<T> x) SPECCONV_INLINE_LAMBDA { return selector.pick(x, splat(T(1))); });
    default:
      return map([&](Vec<T> x) SPECCONV_INLINE_LAMBDA {
        const Vec<T> shifted = floor_of_magnitude<T>(selector.pick(x, absolute<T>(x)) * scale);
        const Vec<T> digit = shifted - floor_of_magnitude<T>(shifted * (1 / base)) * base;
        return x < 0 ? -digit : digit;
      });
  }
}

template <class T>
void finish(const T* sums, Index count, const flat::Finish<T>& given, T* results) {
  constexpr T kRounder = kWholeLimit<T> * T(0.75);
  const flat::Finish<T> finish = given;
  for (Index i = 0; i < count; i += kLanes<T>) {
    Vec<T> x =
        count - i >= kLanes<T> ? load(sums + i) : load_lanes(sums + i, bit_range(0, count - i));
    x *= finish.scale;
    if (finish.rounds) x = x + kRounder - kRounder;
    x = higher<T>(x * finish.second_scale, splat(finish.lowest));
    write(results + i, lower<T>(x, splat(finish.highest)) + finish.bias, count - i);
  }
}

}  // namespace

template <class T>
constinit const flat::Rows<T> Kernels<T>::flat_rows = {survey<T>, mark<T>, view<T>, finish<T>};
SPECCONV_INSTANTIATE_PART(flat_rows);

}  // namespace specconv::kernels::SPECCONV_ISA

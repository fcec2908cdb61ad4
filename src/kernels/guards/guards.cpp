// The passes that only data which is not ordinary takes.
#include "kernels/guards/kinds.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

template <class T>
LaneMask find_kinds(Vectors<T> vectors, Kinds kinds, T limit, LaneMask* masks) {
  const auto find = [&](Kinds wanted) SPECCONV_INLINE_LAMBDA {
    LaneMask lanes = 0;
    for (Index i = 0; i < vectors.count; ++i) {
      masks[i] = mask_of<T>(is_any_of<T>(wanted, load(vectors.data + i * vectors.stride), limit));
      lanes |= masks[i];
    }
    return lanes;
  };
  // Weights of one sign, as in any blur, ask for these, so they get loops with no other test.
  if (kinds == kind::kNegative) return find(kind::kNegative);
  if (kinds == kind::kPositive) return find(kind::kPositive);
  if (kinds == kind::kFractional) return find(kind::kFractional);
  return find(kinds);
}

template <class T>
void drop_large(Vectors<T> vectors, const T* ceilings, LaneMask* masks) {
  const Vec<T> ceiling = load(ceilings);
  change_each(vectors, [&](Vec<T> values, Index i) {
    const Bits<T> is_large = absolute<T>(values) >= ceiling;
    masks[i] = mask_of<T>(is_large);
    return only<T>(~is_large, values);
  });
}

template <class T>
void view(Vectors<T> vectors, const View<T>& given) {
  const View<T> v = given;
  if (v.form == View<T>::kBand) {
    change_each(vectors, [&](Vec<T> values, Index) {
      const Vec<T> magnitude = absolute<T>(values);
      return only<T>((magnitude > v.low) & (magnitude <= v.high), values) * v.scale;
    });
  } else if (v.form == View<T>::kIndicator) {
    change_each(vectors, [&](Vec<T> values, Index) {
      return only<T>(is_any_of<T>(v.plus, values), splat<T>(1)) -
             only<T>(is_any_of<T>(v.minus, values), splat<T>(1));
    });
  } else {
    change_each(vectors, [&, down = 1 / v.low, further = 1 / v.high](Vec<T> values, Index) {
      const Vec<T> magnitude = only<T>(is_whole<T>(values), absolute<T>(values));
      const Vec<T> digit = floor_of_magnitude<T>(magnitude * down) -
                           floor_of_magnitude<T>(magnitude * further) * (v.high * down);
      return values < 0 ? 0 - digit : digit;
    });
  }
}

template <class T>
void correct(Vectors<T> results, Correction correction, const LaneMask* masks) {
  const auto apply = [&](const auto& corrected) SPECCONV_INLINE_LAMBDA {
    change_each(results, [&](Vec<T> values, Index i) {
      return lanes_of<T>(masks[i]) ? corrected(values) : values;
    });
  };
  switch (correction) {
    case Correction::kRaiseToZero:
      return apply([](Vec<T> values) { return only<T>(~(values < 0), values); });
    case Correction::kLowerToZero:
      return apply([](Vec<T> values) { return only<T>(~(values > 0), values); });
    case Correction::kRound:
      return apply([](Vec<T> values) { return rounded<T>(values); });
    case Correction::kSetNan:
      return apply([](Vec<T>) { return splat(kNotANumber<T>); });
  }
}

template <class T>
void merge(Vectors<T> results, const T* old_results, const Merge<T>& given, const T* biases) {
  const Merge<T> m = given;
  const Vec<T> bias = load(biases);
  change_each(results, [&](Vec<T> result, Index i) {
    const Vec<T> old = load(old_results + i * kLanes<T>);
    if (m.form == Merge<T>::kAddWhereAny) return result > T(0.5) ? old + m.scale : old;
    const Vec<T> term = (m.rounds ? rounded<T>(result) : result) * m.scale * m.second_scale;
    if (m.form == Merge<T>::kAdd) return (old + term) + bias;
    return is_any_of<T>(kind::kNan, old) ? old : term + bias;
  });
}

template <class T>
void restore(Vectors<T> results, const T* old, const LaneMask* masks) {
  change_each(results, [&](Vec<T> values, Index i) {
    return lanes_of<T>(masks[i]) ? values : load(old + i * kLanes<T>);
  });
}

template <class T>
void count_lanes(const LaneMask* masks, Index count, T* counts) {
  change_each<T>({counts, count, kLanes<T>}, [&](Vec<T> so_far, Index i) {
    return so_far + only<T>(lanes_of<T>(masks[i]), splat<T>(1));
  });
}

// A running sum of whole numbers loses nothing.
template <class T>
void sum_windows(T* counts, Index count, const CountWindow& window) {
  const Index distance = window.distance;
  const Index span = (window.terms - 1) * distance;
  const Bits<T> without_first = lanes_of<T>(window.without_first);
  const Bits<T> without_last = lanes_of<T>(window.without_last);
  for (Index start = 0; start < lesser(distance, count); ++start) {
    Vec<T> before_last{};
    for (Index i = start; i < lesser(start + span, count); i += distance) {
      before_last += load(counts + i * kLanes<T>);
    }
    for (Index i = start; i < count; i += distance) {
      const Vec<T> first = load(counts + i * kLanes<T>);
      const Vec<T> last = i + span < count ? load(counts + (i + span) * kLanes<T>) : Vec<T>{};
      store(counts + i * kLanes<T>,
            before_last + only<T>(~without_last, last) - only<T>(without_first, first));
      before_last += last - first;
    }
  }
}

template <class T>
void add_counts(const T* counts, Index count, bool across_lanes, T* totals) {
  change_each<T>({totals, count, kLanes<T>}, [&](Vec<T> so_far, Index i) {
    const Vec<T> more = load(counts + i * kLanes<T>);
    return so_far + (across_lanes ? splat(sum_lanes<T>(more)) : more);
  });
}

// Only if all the signs agree does their sum reach their count. A zero's sign is 0.
template <class T>
void sum_infinities(Vectors<T> sign_sums, const T* counts) {
  change_each(sign_sums, [&](Vec<T> signs, Index i) {
    const Vec<T> count = load(counts + i * kLanes<T>);
    const Vec<T> sum =
        absolute<T>(signs) > count - T(0.5) ? signs * kInfinity<T> : splat(kNotANumber<T>);
    return count == 0 ? splat(T(-0.0)) : sum;
  });
}

// Calls body(vector) until it has seen the whole row. `filler` makes up the last vector.
template <class T, class Body>
SPECCONV_INLINE void for_each_vector_of(Row<T> row, T filler, const Body& body) {
  Index i = 0;
  for (; row.stride == 1 && i + kLanes<T> <= row.count; i += kLanes<T>) body(load(row.data + i));
  for (; i < row.count; i += kLanes<T>) {
    T lanes[kLanes<T>];
    SPECCONV_UNROLL
    for (int l = 0; l < kLanes<T>; ++l) {
      lanes[l] = i + l < row.count ? row.data[(i + l) * row.stride] : filler;
    }
    body(load(lanes));
  }
}

template <class T>
Kinds kinds_in(Row<T> row) {
  if (row.count == 0) return 0;
  KindsSeen<T, kind::kZero, kind::kNegative, kind::kPositive, kind::kFractional, kind::kNan,
            kind::kMinusInf, kind::kPlusInf>
      seen;
  for_each_vector_of(row, row.data[0],
                     [&](Vec<T> values) SPECCONV_INLINE_LAMBDA { seen.add(values); });
  return seen.kinds();
}

template <class T>
void measure(Row<T> row, Magnitudes& magnitudes) {
  constexpr Index kRun = 4096;  // summed in T, and then added in double
  for (Index first = 0; first < row.count; first += kRun) {
    Vec<T> peak{};
    Vec<T> total{};
    for_each_vector_of<T>(
        {row.data + first * row.stride, lesser(kRun, row.count - first), row.stride}, 0,
        [&](Vec<T> values) SPECCONV_INLINE_LAMBDA {
          peak = higher<T>(peak, absolute<T>(values));
          total += absolute<T>(values);
        });
    magnitudes.total += sum_lanes<T>(total);
    for (int l = 0; l < kLanes<T>; ++l) magnitudes.peak = greater<double>(magnitudes.peak, peak[l]);
  }
}

}  // namespace

template <class T>
constinit const GuardKernels<T> Kernels<T>::guards = {
    find_kinds<T>,  drop_large<T>,  view<T>,       correct<T>,        merge<T>,    restore<T>,
    count_lanes<T>, sum_windows<T>, add_counts<T>, sum_infinities<T>, kinds_in<T>, measure<T>};
SPECCONV_INSTANTIATE_PART(guards);

}  // namespace specconv::kernels::SPECCONV_ISA

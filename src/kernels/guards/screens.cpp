// Single passes over staged vectors, which ordinary data takes too.
#include "kernels/guards/kinds.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

// Four running results hide the latency of an operation.
constexpr int kChains = 4;

// Calls body(chain, values) for each vector.
template <class T, class Body>
SPECCONV_INLINE void deal_to_chains(Vectors<const T> vectors, const Body& body) {
  Index i = 0;
  for (; i + kChains <= vectors.count; i += kChains) {
    SPECCONV_UNROLL
    for (int j = 0; j < kChains; ++j) body(j, load(vectors.data + (i + j) * vectors.stride));
  }
  for (; i < vectors.count; ++i) body(0, load(vectors.data + i * vectors.stride));
}

template <class T>
Outliers zero_outliers(Vectors<T> vectors, T limit, T* peaks, LaneMask* nans) {
  KindsSeen<T, kind::kNan, kind::kMinusInf, kind::kPlusInf, kind::kHuge> seen;
  Bits<T> lanes{};
  Vec<T> peak = load(peaks);
  change_each(vectors, [&](Vec<T> values, Index i) SPECCONV_INLINE_LAMBDA {
    const Bits<T> is_ordinary = absolute<T>(values) <= limit;
    seen.add(values, limit);
    lanes |= ~is_ordinary;
    if (nans != nullptr) nans[i] = mask_of<T>(is_any_of<T>(kind::kNan, values));
    peak = higher<T>(peak, only<T>(is_ordinary, absolute<T>(values)));
    return only<T>(is_ordinary, values);
  });
  store(peaks, peak);
  return {mask_of<T>(lanes), seen.kinds()};
}

// A maximum may pass over NaN, but a sum does not.
template <class T>
Outliers remove_outliers(Vectors<T> vectors, T limit, T* peaks, LaneMask* nans) {
  Vec<T> highest[kChains] = {};
  Vec<T> sums[kChains] = {};
  deal_to_chains<T>({vectors.data, vectors.count, vectors.stride},
                    [&](int chain, Vec<T> values) SPECCONV_INLINE_LAMBDA {
                      highest[chain] = higher<T>(highest[chain], absolute<T>(values));
                      sums[chain] += absolute<T>(values);
                    });
  const Vec<T> peak =
      higher<T>(higher<T>(highest[0], highest[1]), higher<T>(highest[2], highest[3]));
  const Vec<T> total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  if (mask_of<T>(~((peak <= limit) & (total >= 0))) != 0) {
    return zero_outliers(vectors, limit, peaks, nans);
  }
  store(peaks, higher<T>(load(peaks), peak));
  return {};
}

// As integers, magnitudes keep their order and NaN comes last.
template <class T>
bool raise_peaks(Vectors<const T> vectors, T limit, T* peaks, T* point_peaks, bool is_first) {
  const auto higher_bits = [](Bits<T> a, Bits<T> b) { return a > b ? a : b; };
  Bits<T> highest[kChains] = {};
  const auto raise = [&](bool has_peaks) SPECCONV_INLINE_LAMBDA {
    deal_to_chains<T>(vectors, [&](int chain, Vec<T> values) SPECCONV_INLINE_LAMBDA {
      Bits<T> magnitude = to_bits<T>(absolute<T>(values));
      highest[chain] = higher_bits(highest[chain], magnitude);
      if (has_peaks) magnitude = higher_bits(magnitude, to_bits<T>(load(point_peaks)));
      store(point_peaks, from_bits<T>(magnitude));
      point_peaks += kLanes<T>;
    });
  };
  is_first ? raise(false) : raise(true);
  const Vec<T> peak = from_bits<T>(
      higher_bits(higher_bits(highest[0], highest[1]), higher_bits(highest[2], highest[3])));
  if (mask_of<T>(~(peak <= limit)) != 0) return false;
  store(peaks, higher<T>(load(peaks), peak));
  return true;
}

template <class T>
void find_nonzero(Vectors<T> vectors, LaneMask* masks) {
  for (Index i = 0; i < vectors.count; ++i) {
    masks[i] = static_cast<LaneMask>(nonzero_lanes<T>(load(vectors.data + i * vectors.stride)));
  }
}

template <class T, bool kIsFirst, bool kIsLast>
void sift_as(Vectors<T> vectors, const Sift<T> sift) {
  const Vec<T> thresholds = kIsLast ? load(sift.thresholds) : Vec<T>{};
  for (Index i = 0; i < vectors.count; ++i) {
    Vec<T> magnitude = absolute<T>(load(vectors.data + i * vectors.stride));
    sift.nonzero[i] = static_cast<LaneMask>(nonzero_lanes<T>(magnitude));
    if constexpr (!kIsFirst) magnitude = higher<T>(magnitude, load(sift.peaks + i * kLanes<T>));
    if constexpr (kIsLast) {
      sift.large[i] = mask_of<T>(magnitude >= thresholds);
    } else {
      store(sift.peaks + i * kLanes<T>, magnitude);
    }
  }
}

template <class T>
void sift(Vectors<T> vectors, const Sift<T>& sift) {
  if (sift.thresholds != nullptr) {
    sift.is_first ? sift_as<T, true, true>(vectors, sift) : sift_as<T, false, true>(vectors, sift);
  } else {
    sift.is_first ? sift_as<T, true, false>(vectors, sift)
                  : sift_as<T, false, false>(vectors, sift);
  }
}

// From `first` on, in pieces of kBytes and then in ever smaller ones.
template <int kBytes>
SPECCONV_INLINE void merge_pairs(LaneMask* masks, Index first, Index end, Index distance,
                                 LaneMask near, LaneMask far) {
  using Masks [[gnu::vector_size(kBytes)]] = LaneMask;
  constexpr Index kAtOnce = kBytes / sizeof(LaneMask);
  for (; first + kAtOnce <= end; first += kAtOnce) {
    Masks own;
    Masks ahead;
    __builtin_memcpy(&own, masks + first, kBytes);
    __builtin_memcpy(&ahead, masks + first + distance, kBytes);
    own = (own & near) | (ahead & far);
    __builtin_memcpy(masks + first, &own, kBytes);
  }
  if constexpr (kAtOnce > 1) merge_pairs<kBytes / 2>(masks, first, end, distance, near, far);
}

void merge_ahead(LaneMask* masks, Index count, Index distance, LaneMask near, LaneMask far) {
  constexpr int kBytes = greater<int>(kVectorBytes, sizeof(LaneMask));
  constexpr LaneMask kAll = 0xFFFF;
  const Index paired = greater<Index>(count - distance, 0);
  if ((near & far) == kAll) return merge_pairs<kBytes>(masks, 0, paired, distance, kAll, kAll);
  merge_pairs<kBytes>(masks, 0, paired, distance, near, far);
  for (Index i = paired; i < count; ++i) masks[i] &= near;
}

template <class T>
void keep_lanes(Vectors<T> vectors, const LaneMask* masks) {
  change_each(vectors,
              [&](Vec<T> values, Index i) { return only<T>(lanes_of<T>(masks[i]), values); });
}

template <class T>
void scale(Vectors<T> vectors, T factor) {
  change_each(vectors, [&](Vec<T> values, Index) { return values * factor; });
}

template <class T>
void add_up(Vectors<const T> vectors, double* totals) {
  // Short sums in T and the long one in double: the error does not grow with the count.
  constexpr Index kRun = 512;
  for (Index first = 0; first < vectors.count; first += kRun) {
    Vec<T> sums[kChains] = {};
    deal_to_chains<T>({vectors.data + first * vectors.stride, lesser(kRun, vectors.count - first),
                       vectors.stride},
                      [&](int chain, Vec<T> values)
                          SPECCONV_INLINE_LAMBDA { sums[chain] += values; });
    const Vec<T> sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (int l = 0; l < kLanes<T>; ++l) totals[l] += sum[l];
  }
}

}  // namespace

template <class T>
constinit const ScreenKernels<T> Kernels<T>::screens = {
    remove_outliers<T>, raise_peaks<T>, find_nonzero<T>, sift<T>,
    merge_ahead,        keep_lanes<T>,  scale<T>,        add_up<T>};
SPECCONV_INSTANTIATE_PART(screens);

}  // namespace specconv::kernels::SPECCONV_ISA

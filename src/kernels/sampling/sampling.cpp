// Each point's taps are worked out with points in the lanes, and then serve all channels.
#include "kernels/sampling.hpp"

#include "kernels/strided/functions.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using strided::choose;
using strided::clip_to;
using strided::floor;

// One tap of a vector of points. A weight of 0 takes nothing, not even from Inf.
template <class T>
struct Tap {
  Bits<T> offsets;
  Vec<T> weights;
};

constexpr int kMostAxisTaps = 4;

// Separate loads are as fast as a gather instruction, or faster, on most CPUs that have one.
template <class T>
SPECCONV_INLINE Vec<T> gather(const T* from, const Bits<T>& offsets) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) SPECCONV_INLINE_LAMBDA {
    return Vec<T>{from[offsets[kLane]]...};
  }
  (std::make_integer_sequence<int, kLanes<T>>{});
}

template <class T, Sampling::Mode kMode>
class Sampler {
  using Integer = typename VectorTypes<T>::Integer;

 public:
  Sampler(const Sampling& how, const SampledPoints<T>& given) : how_(how), p_(given) {
    for (int axis = 0; axis < p_.rank; ++axis) point_taps_ *= kAxisTaps;
  }

  void run() {
    const Index most = kMostTaps / point_taps_ * kLanes<T>;
    for (Index first = 0; first < p_.count; first += most) {
      const Range points{first, lesser(first + most, p_.count)};
      Tap<T>* taps = taps_;
      for (Index i = first; i < points.end; i += kLanes<T>, taps += point_taps_) find_taps(i, taps);
      p_.out.row_stride == 1 ? sum_along_points(points) : sum_along_channels(points);
    }
  }

 private:
  static constexpr int kAxisTaps = kMode == Sampling::kNearest  ? 1
                                   : kMode == Sampling::kLinear ? 2
                                                                : kMostAxisTaps;
  // Those of one vector of points, under a cubic in three axes.
  static constexpr int kMostTaps = kMostAxisTaps * kMostAxisTaps * kMostAxisTaps;

  // In pixels. It is rounded step by step, as in ONNX Runtime, so that ties fall the same way.
  SPECCONV_INLINE Vec<T> place_of(Vec<T> coordinates, T size) const {
    const Vec<T> place = how_.aligns_corners
                             ? in_register<T>((coordinates + 1) * T(0.5) * (size - 1))
                             : (in_register<T>((coordinates + 1) * size) - 1) * T(0.5);
    if (how_.padding == Sampling::kReflection) return place;
    return clip_to(place, -kMostAxisTaps, size + kMostAxisTaps);
  }

  SPECCONV_INLINE Tap<T> tap_at(Vec<T> pixel, Vec<T> weights, int axis) const {
    const auto last = static_cast<Integer>(p_.sizes[axis] - 1);
    const auto end = static_cast<T>(last);
    if (how_.padding == Sampling::kZeros) {
      weights = choose((pixel < 0) | (pixel > end), Vec<T>{}, weights);
    } else if (how_.padding == Sampling::kReflection) {
      // The mirrors stand on the outermost pixels, or else half a pixel beyond them.
      const T gap = how_.aligns_corners ? 0 : 1, period = greater<T>(2 * (end + gap), 1);
      pixel -= floor(pixel / period) * period;
      pixel = choose(pixel > end, period - gap - pixel, pixel);
    }
    constexpr T kLargestInt = 0x7FFFFF80;  // that float32 holds
    pixel = choose(pixel > 0, choose(pixel < kLargestInt, pixel, splat(kLargestInt)), Vec<T>{});
    const auto index = __builtin_convertvector(pixel, Bits<T>);
    return {(index < last ? index : last) * static_cast<Integer>(p_.strides[axis]), weights};
  }

  SPECCONV_INLINE void find_axis_taps(Vec<T> place, int axis, Tap<T> (&taps)[kAxisTaps]) const {
    const Vec<T> left = floor(place), t = place - left;
    if constexpr (kMode == Sampling::kNearest) {
      const Vec<T> one_or_nan = t * 0 + 1;
      taps[0] = tap_at(strided::evaluate<Unary::kRound>(place, {}), one_or_nan, axis);
    } else if constexpr (kMode == Sampling::kLinear) {
      taps[0] = tap_at(left, 1 - t, axis);
      taps[1] = tap_at(left + 1, t, axis);
    } else {  // Keys's cubic
      constexpr T kA = -0.75;
      const auto near = [](Vec<T> d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
      const auto far = [](Vec<T> d) { return ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA; };
      taps[0] = tap_at(left - 1, far(1 + t), axis);
      taps[1] = tap_at(left, near(t), axis);
      taps[2] = tap_at(left + 1, near(1 - t), axis);
      taps[3] = tap_at(left + 2, far(2 - t), axis);
    }
  }

  // Lanes past the last point repeat it.
  void find_taps(Index first, Tap<T>* taps) const {
    const Bits<T> lanes = lane_numbers<T>();
    const auto last = static_cast<Integer>(lesser<Index>(p_.count - first, kLanes<T>) - 1);
    const Bits<T> rows = (lanes < last ? lanes : last) * static_cast<Integer>(p_.points.row_stride);
    taps[0] = {Bits<T>{}, splat(T(1))};
    for (int axis = 0, count = 1; axis < p_.rank; ++axis, count *= kAxisTaps) {
      const Vec<T> coordinates = gather<T>(p_.points.at(first, axis), rows);
      Tap<T> own[kAxisTaps];
      find_axis_taps(place_of(coordinates, static_cast<T>(p_.sizes[axis])), axis, own);
      for (int i = 0; i < count; ++i) {
        const Tap<T> before = taps[i];
        SPECCONV_UNROLL
        for (int k = 0; k < kAxisTaps; ++k)
          taps[k * count + i] = {before.offsets + own[k].offsets, before.weights * own[k].weights};
      }
    }
  }

  SPECCONV_INLINE static Vec<T> times(Vec<T> weights, Vec<T> values) {
    return weights * blend<T>(weights != 0, values);
  }

  void sum_along_points(Range points) const {
    for (Index channel = 0; channel < p_.channels; ++channel) {
      const T* const plane = p_.image + channel * p_.channel_stride;
      T* const out = p_.out.at(0, channel);
      const Tap<T>* tap = taps_;
      for_vectors<T>(points, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
        Vec<T> sum{};
        for (const Tap<T>* end = tap + point_taps_; tap != end; ++tap)
          sum += times(tap->weights, gather<T>(plane, tap->offsets));
        access.put(out + i, sum);
      });
    }
  }

  void sum_along_channels(Range points) const {
    for (Index i = 0; i < points.size(); ++i) {
      const Tap<T>* const taps = taps_ + i / kLanes<T> * point_taps_;
      const Index lane = i % kLanes<T>;
      T* const out = p_.out.at(points.begin + i);
      for_vectors<T>({0, p_.channels}, [&](Index channel, auto access) SPECCONV_INLINE_LAMBDA {
        Vec<T> sum{};
        for (const Tap<T>*tap = taps, *end = taps + point_taps_; tap != end; ++tap) {
          sum += times(splat<T>(tap->weights[lane]),
                       access.get(p_.image + tap->offsets[lane] + channel));
        }
        access.put(out + channel, sum);
      });
    }
  }

  const Sampling how_;
  const SampledPoints<T> p_;
  Index point_taps_ = 1;
  Tap<T> taps_[kMostTaps];
};

}  // namespace

template <class T>
void sample_points(const Sampling& how, const SampledPoints<T>& given) {
  if (how.mode == Sampling::kLinear) return Sampler<T, Sampling::kLinear>(how, given).run();
  if (how.mode == Sampling::kNearest) return Sampler<T, Sampling::kNearest>(how, given).run();
  Sampler<T, Sampling::kCubic>(how, given).run();
}
template void sample_points(const Sampling&, const SampledPoints<float>&);
template void sample_points(const Sampling&, const SampledPoints<double>&);

}  // namespace specconv::kernels::SPECCONV_ISA

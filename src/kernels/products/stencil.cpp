// Direct convolution with a filter in each lane. As a matrix product it would load a vector for
// every multiplication; sliding along a row uses each load for all of a filter row's taps.
#include "kernels/simd.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

template <class T, int kTaps>
SPECCONV_INLINE void filter_run(const Stencil<T>& s, Index first, const T* source, T* out) {
  Vec<T> sums[kStencilRun] = {};
  for (Index row = 0; row < s.filter_rows; ++row) {
    const T* in = source + s.tap_offsets[row * kTaps] + first * kLanes<T>;
    Vec<T> weights[kTaps];
    SPECCONV_UNROLL
    for (int j = 0; j < kTaps; ++j) weights[j] = load(s.weights + (row * kTaps + j) * s.tap_stride);
    SPECCONV_UNROLL
    for (int x = 0; x < kStencilRun + kTaps - 1; ++x) {
      const Vec<T> value = in_register<T>(load(in + x * kLanes<T>));
      SPECCONV_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        if (x - j >= 0 && x - j < kStencilRun) sums[x - j] += value * weights[j];
      }
    }
  }
  SPECCONV_UNROLL
  for (int x = 0; x < kStencilRun; ++x) store(out + (first + x) * s.point_stride, sums[x]);
}

// The last run of a row overlaps the one before.
template <class T, int kTaps>
void filter(const Stencil<T>& given) {
  const Stencil<T> s = given;
  for (Index y = 0; y < s.rows; ++y) {
    for (Index x = 0; x < s.width; x += kStencilRun) {
      filter_run<T, kTaps>(s, lesser(x, s.width - kStencilRun),
                           s.source + s.point_offsets[y * s.width],
                           s.destination + y * s.width * s.point_stride);
    }
  }
}

// Two sets of sums, where the registers allow, hide the latency of so few.
template <class T, int kTaps>
struct TapSums {
  static constexpr int kSets = 2 * kTaps + 6 <= kRegisters ? 2 : 1;
  Vec<T> of[kSets][kTaps] = {};

  template <int kRun>
  SPECCONV_INLINE void add(const T* in, const T* cotangent, Index stride) {
    Vec<T> factors[kRun];
    SPECCONV_UNROLL
    for (int x = 0; x < kRun; ++x) factors[x] = in_register<T>(load(cotangent + x * stride));
    SPECCONV_UNROLL
    for (int x = 0; x < kRun + kTaps - 1; ++x) {
      const Vec<T> value = in_register<T>(load(in + x * kLanes<T>));
      SPECCONV_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        if (x - j >= 0 && x - j < kRun) of[(x - j) % kSets][j] += value * factors[x - j];
      }
    }
  }
};

template <class T, int kTaps>
void correlate(const Stencil<T>& given, bool accumulate) {
  constexpr int kRun = 4;
  const Stencil<T> s = given;
  for (Index row = 0; row < s.filter_rows; ++row) {
    TapSums<T, kTaps> sums;
    for (Index y = 0; y < s.rows; ++y) {
      const T* in = s.source + s.point_offsets[y * s.width] + s.tap_offsets[row * kTaps];
      const T* cotangent = s.destination + y * s.width * s.point_stride;
      Index x = 0;
      for (; x + kRun <= s.width; x += kRun) {
        sums.template add<kRun>(in + x * kLanes<T>, cotangent + x * s.point_stride, s.point_stride);
      }
      for (; x < s.width; ++x)
        sums.template add<1>(in + x * kLanes<T>, cotangent + x * s.point_stride, 0);
    }
    SPECCONV_UNROLL
    for (int j = 0; j < kTaps; ++j) {
      T* at = s.weights + (row * kTaps + j) * s.tap_stride;
      const Vec<T> sum =
          sums.kSets == 2 ? sums.of[0][j] + sums.of[sums.kSets - 1][j] : sums.of[0][j];
      store(at, accumulate ? load(at) + sum : sum);
    }
  }
}

template <class T, int... kExtra>
constexpr StencilTable<T> of_every_width(std::integer_sequence<int, kExtra...>) {
  return {{{filter<T, kNarrowestStencil + kExtra>, correlate<T, kNarrowestStencil + kExtra>}...}};
}

}  // namespace

template <class T>
constinit const StencilTable<T> Kernels<T>::stencils =
    of_every_width<T>(std::make_integer_sequence<int, kWidestStencil - kNarrowestStencil + 1>{});
SPECCONV_INSTANTIATE_PART(stencils);

}  // namespace specconv::kernels::SPECCONV_ISA

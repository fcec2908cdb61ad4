// The maximum or the sum of windows, and their gradients.
#pragma once

#include "kernels/strided/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

template <bool kTakesMaximum, int kVectors, bool kIsDense>
SPECCONV_INLINE void pool_vectors(const WindowRun& run, const float* from, float* to,
                                  Lanes<kIsDense> lanes) {
  Floats results[kVectors];
  SPECCONV_UNROLL
  for (Floats& result : results) result = splat(kTakesMaximum ? -kInfinity : 0.0F);
  for (Index i = 0; i < run.taps[0]; ++i) {
    for (Index j = 0; j < run.taps[1]; ++j) {
      const float* const row = from + i * run.tap_strides[0] + j * run.tap_strides[1];
      for (Index k = 0; k < run.taps[2]; ++k) {
        SPECCONV_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const Floats x = lanes.get(row + k * run.tap_strides[2] + v * kWidth, run.channel_stride);
          results[v] = kTakesMaximum ? maximum(x, results[v]) : results[v] + x;
        }
      }
    }
  }
  SPECCONV_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    Lanes<true>{lanes.count}.put(to + v * kWidth, 1,
                                 kTakesMaximum ? results[v] : results[v] * run.factor);
  }
}

template <bool kTakesMaximum, bool kIsDense>
void pool_positions(const WindowRun run) {
  constexpr int kVectors = 4;
  for (Index position = 0; position < run.positions; ++position) {
    const float* const from = run.from + position * run.from_step;
    float* const to = run.to + position * run.to_step;
    Index first = 0;
    for (; kIsDense && first + kVectors * kWidth <= run.channels; first += kVectors * kWidth) {
      pool_vectors<kTakesMaximum, kVectors>(run, from + first, to + first, Lanes<true>{kWidth});
    }
    for_lanes<kIsDense>({first, run.channels}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      pool_vectors<kTakesMaximum, 1>(run, from + i * run.channel_stride, to + i, lanes);
    });
  }
}

inline void pool(const WindowRun& run) {
  if (run.channel_stride == 1) {
    return run.takes_maximum ? pool_positions<true, true>(run) : pool_positions<false, true>(run);
  }
  run.takes_maximum ? pool_positions<true, false>(run) : pool_positions<false, false>(run);
}

// Calls body(the tap's offset in `run`, its offset in `into`).
template <class Body>
SPECCONV_INLINE void for_each_tap(const WindowRun& run, const WindowRun& into, const Body& body) {
  for (Index i = 0; i < run.taps[0]; ++i) {
    for (Index j = 0; j < run.taps[1]; ++j) {
      const Index row = i * run.tap_strides[0] + j * run.tap_strides[1];
      const Index other = i * into.tap_strides[0] + j * into.tap_strides[1];
      for (Index k = 0; k < run.taps[2]; ++k)
        body(row + k * run.tap_strides[2], other + k * into.tap_strides[2]);
    }
  }
}

template <bool kIsDense>
void unpool_positions(const WindowRun run, Index stride, const WindowRun into) {
  for (Index position = 0; position < run.positions; ++position) {
    for_lanes<kIsDense>({0, run.channels}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      const float* const window = run.from + position * run.from_step + i * run.channel_stride;
      float* const sums = into.from + position * into.from_step + i;
      const auto x = [&](Index tap) SPECCONV_INLINE_LAMBDA {
        return lanes.get(window + tap, run.channel_stride);
      };
      const auto add =
          [sums, own = Lanes<true>{lanes.count}](Index tap, Floats term)
              SPECCONV_INLINE_LAMBDA { own.put(sums + tap, 1, own.get(sums + tap, 1) + term); };
      Floats left = lanes.get(run.to + position * run.to_step + i * stride, stride);
      if (!run.takes_maximum) {
        return for_each_tap(run, into, [&](Index, Index tap) SPECCONV_INLINE_LAMBDA {
          add(tap, left * run.factor);
        });
      }
      Floats largest = splat(-kInfinity);
      for_each_tap(run, into, [&](Index tap, Index) SPECCONV_INLINE_LAMBDA {
        largest = maximum(x(tap), largest);
      });
      for_each_tap(run, into, [&](Index tap, Index other) SPECCONV_INLINE_LAMBDA {
        const Floats value = x(tap);
        const Mask wins = (value == largest) | is_nan(value);
        add(other, choose(wins, left, Floats{}));
        left = choose(wins, Floats{}, left);
      });
    });
  }
}

inline void unpool(const WindowRun& run, Index stride, const WindowRun& into) {
  const bool is_dense = run.channel_stride == 1 && stride == 1;
  (is_dense ? unpool_positions<true> : unpool_positions<false>)(run, stride, into);
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

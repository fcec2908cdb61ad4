// The maximum or the sum of windows, and their gradients.
#pragma once

#include "kernels/strided/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

template <class T, bool kTakesMaximum, int kVectors, bool kIsDense>
SPECCONV_INLINE void pool_vectors(const WindowRun<T>& run, const T* from, T* to,
                                  Lanes<T, kIsDense> lanes) {
  Vec<T> results[kVectors];
  SPECCONV_UNROLL
  for (Vec<T>& result : results) result = splat(kTakesMaximum ? -kInfinity<T> : T(0.0));
  for (Index i = 0; i < run.taps[0]; ++i) {
    for (Index j = 0; j < run.taps[1]; ++j) {
      const T* const row = from + i * run.tap_strides[0] + j * run.tap_strides[1];
      for (Index k = 0; k < run.taps[2]; ++k) {
        SPECCONV_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const Vec<T> x =
              lanes.get(row + k * run.tap_strides[2] + v * kWidth<T>, run.channel_stride);
          results[v] = kTakesMaximum ? maximum(x, results[v]) : results[v] + x;
        }
      }
    }
  }
  SPECCONV_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    Lanes<T, true>{lanes.count}.put(to + v * kWidth<T>, 1,
                                    kTakesMaximum ? results[v] : results[v] * run.factor);
  }
}

template <class T, bool kTakesMaximum, bool kIsDense>
void pool_positions(const WindowRun<T> run) {
  constexpr int kVectors = 4;
  for (Index position = 0; position < run.positions; ++position) {
    const T* const from = run.from + position * run.from_step;
    T* const to = run.to + position * run.to_step;
    Index first = 0;
    for (; kIsDense && first + kVectors * kWidth<T> <= run.channels;
         first += kVectors * kWidth<T>) {
      pool_vectors<T, kTakesMaximum, kVectors>(run, from + first, to + first,
                                               Lanes<T, true>{kWidth<T>});
    }
    for_lanes<T, kIsDense>({first, run.channels}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      pool_vectors<T, kTakesMaximum, 1>(run, from + i * run.channel_stride, to + i, lanes);
    });
  }
}

template <class T>
void pool(const WindowRun<T>& run) {
  if (run.channel_stride == 1) {
    return run.takes_maximum ? pool_positions<T, true, true>(run)
                             : pool_positions<T, false, true>(run);
  }
  run.takes_maximum ? pool_positions<T, true, false>(run) : pool_positions<T, false, false>(run);
}

// Calls body(the tap's offset in `run`, its offset in `into`).
template <class T, class Body>
SPECCONV_INLINE void for_each_tap(const WindowRun<T>& run, const WindowRun<T>& into,
                                  const Body& body) {
  for (Index i = 0; i < run.taps[0]; ++i) {
    for (Index j = 0; j < run.taps[1]; ++j) {
      const Index row = i * run.tap_strides[0] + j * run.tap_strides[1];
      const Index other = i * into.tap_strides[0] + j * into.tap_strides[1];
      for (Index k = 0; k < run.taps[2]; ++k)
        body(row + k * run.tap_strides[2], other + k * into.tap_strides[2]);
    }
  }
}

template <class T, bool kIsDense>
void unpool_positions(const WindowRun<T> run, Index stride, const WindowRun<T> into) {
  for (Index position = 0; position < run.positions; ++position) {
    for_lanes<T, kIsDense>({0, run.channels}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      const T* const window = run.from + position * run.from_step + i * run.channel_stride;
      T* const sums = into.from + position * into.from_step + i;
      const auto x = [&](Index tap) SPECCONV_INLINE_LAMBDA {
        return lanes.get(window + tap, run.channel_stride);
      };
      const auto add =
          [sums, own = Lanes<T, true>{lanes.count}](Index tap, Vec<T> term)
              SPECCONV_INLINE_LAMBDA { own.put(sums + tap, 1, own.get(sums + tap, 1) + term); };
      Vec<T> left = lanes.get(run.to + position * run.to_step + i * stride, stride);
      if (!run.takes_maximum) {
        return for_each_tap(run, into, [&](Index, Index tap) SPECCONV_INLINE_LAMBDA {
          add(tap, left * run.factor);
        });
      }
      Vec<T> largest = splat(-kInfinity<T>);
      for_each_tap(run, into, [&](Index tap, Index) SPECCONV_INLINE_LAMBDA {
        largest = maximum(x(tap), largest);
      });
      for_each_tap(run, into, [&](Index tap, Index other) SPECCONV_INLINE_LAMBDA {
        const Vec<T> value = x(tap);
        const Bits<T> wins = (value == largest) | is_nan(value);
        add(other, choose(wins, left, Vec<T>{}));
        left = choose(wins, Vec<T>{}, left);
      });
    });
  }
}

template <class T>
void unpool(const WindowRun<T>& run, Index stride, const WindowRun<T>& into) {
  const bool is_dense = run.channel_stride == 1 && stride == 1;
  (is_dense ? unpool_positions<T, true> : unpool_positions<T, false>)(run, stride, into);
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

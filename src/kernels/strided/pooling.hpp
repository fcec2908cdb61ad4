// The maximum or the sum of windows, and their gradients.
#pragma once

#include "kernels/strided/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

template <class S, bool kTakesMaximum, int kVectors, bool kIsDense, class T>
SPECCONV_INLINE void pool_vectors(const WindowRun<S>& run, const S* from, S* to,
                                  Lanes<T, kIsDense> lanes) {
  Vec<T> results[kVectors];
  SPECCONV_UNROLL
  for (Vec<T>& result : results) result = splat(kTakesMaximum ? -kInfinity<T> : T(0.0));
  for (Index i = 0; i < run.taps[0]; ++i) {
    for (Index j = 0; j < run.taps[1]; ++j) {
      const S* const row = from + i * run.tap_strides[0] + j * run.tap_strides[1];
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

template <class S, bool kTakesMaximum, bool kIsDense, class T = Computed<S>>
void pool_positions(const WindowRun<S> run) {
  constexpr int kVectors = 4;
  for (Index position = 0; position < run.positions; ++position) {
    const S* const from = run.from + position * run.from_step;
    S* const to = run.to + position * run.to_step;
    Index first = 0;
    for (; kIsDense && first + kVectors * kWidth<T> <= run.channels;
         first += kVectors * kWidth<T>) {
      pool_vectors<S, kTakesMaximum, kVectors>(run, from + first, to + first,
                                               Lanes<T, true>{kWidth<T>});
    }
    for_lanes<T, kIsDense>({first, run.channels}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      pool_vectors<S, kTakesMaximum, 1>(run, from + i * run.channel_stride, to + i, lanes);
    });
  }
}

template <class S>
void pool(const WindowRun<S>& run) {
  if (run.channel_stride == 1) {
    return run.takes_maximum ? pool_positions<S, true, true>(run)
                             : pool_positions<S, false, true>(run);
  }
  run.takes_maximum ? pool_positions<S, true, false>(run) : pool_positions<S, false, false>(run);
}

// Calls body(the tap's offset in `run`, its offset in `into`).
template <class S, class Body>
SPECCONV_INLINE void for_each_tap(const WindowRun<S>& run, const WindowRun<S>& into,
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

// For one position, from the channel `first` on.
template <class S, int kVectors, bool kIsDense, class T>
SPECCONV_INLINE void unpool_vectors(const WindowRun<S>& run, Index stride, const WindowRun<S>& into,
                                    Index position, Index first, Lanes<T, kIsDense> lanes) {
  const S* const window = run.from + position * run.from_step + first * run.channel_stride;
  S* const sums = into.from + position * into.from_step + first;
  const auto each = [](const auto& body) SPECCONV_INLINE_LAMBDA {
    SPECCONV_UNROLL
    for (int v = 0; v < kVectors; ++v) body(v, v * kWidth<T>);
  };
  const auto add =
      [sums, own = Lanes<T, true>{lanes.count}](Index tap, Vec<T> term)
          SPECCONV_INLINE_LAMBDA { own.put(sums + tap, 1, own.get(sums + tap, 1) + term); };
  Vec<T> left[kVectors], largest[kVectors];
  each([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
    left[v] = lanes.get(run.to + position * run.to_step + first * stride + lane, stride);
    largest[v] = splat(-kInfinity<T>);
  });
  if (!run.takes_maximum) {
    return for_each_tap(run, into, [&](Index, Index tap) SPECCONV_INLINE_LAMBDA {
      each([&](int v, Index lane)
               SPECCONV_INLINE_LAMBDA { add(tap + lane, left[v] * run.factor); });
    });
  }
  for_each_tap(run, into, [&](Index tap, Index) SPECCONV_INLINE_LAMBDA {
    each([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
      largest[v] = maximum(lanes.get(window + tap + lane, run.channel_stride), largest[v]);
    });
  });
  for_each_tap(run, into, [&](Index tap, Index other) SPECCONV_INLINE_LAMBDA {
    each([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
      const Vec<T> value = lanes.get(window + tap + lane, run.channel_stride);
      const Bits<T> wins = (value == largest[v]) | is_nan(value);
      add(other + lane, choose(wins, left[v], Vec<T>{}));
      left[v] = choose(wins, Vec<T>{}, left[v]);
    });
  });
}

template <class S, bool kIsDense, class T = Computed<S>>
void unpool_positions(const WindowRun<S> run, Index stride, const WindowRun<S> into) {
  constexpr int kVectors = 4;
  for (Index position = 0; position < run.positions; ++position) {
    Index first = 0;
    for (; kIsDense && first + kVectors * kWidth<T> <= run.channels; first += kVectors * kWidth<T>)
      unpool_vectors<S, kVectors>(run, stride, into, position, first, Lanes<T, true>{kWidth<T>});
    for_lanes<T, kIsDense>({first, run.channels}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
      unpool_vectors<S, 1>(run, stride, into, position, i, lanes);
    });
  }
}

template <class S>
void unpool(const WindowRun<S>& run, Index stride, const WindowRun<S>& into) {
  const bool is_dense = run.channel_stride == 1 && stride == 1;
  (is_dense ? unpool_positions<S, true> : unpool_positions<S, false>)(run, stride, into);
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

// The maximum or the sum of windows, and their gradients.
#pragma once

#include "kernels/strided/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// Which code takes a run. Two by two is the commonest window, and too small to pay for its loops.
enum class WindowForm { kScattered, kDense, kDenseTwoByTwo };

// Calls body(the run's form, as a type).
template <class Body>
SPECCONV_INLINE void with_form(const WindowRun& run, bool is_dense, const Body& body) {
  using enum WindowForm;
  if constexpr (kVectorBytes > 0) {
    if (is_dense && run.taps[0] == 1 && run.taps[1] == 2 && run.taps[2] == 2)
      return body(std::integral_constant<WindowForm, kDenseTwoByTwo>{});
    if (is_dense) return body(std::integral_constant<WindowForm, kDense>{});
  }
  body(std::integral_constant<WindowForm, kScattered>{});
}

// Calls body(the tap's offset in `run`, its offset in `into`).
template <WindowForm kForm, class Body>
SPECCONV_INLINE void for_each_tap(const WindowRun& run, const WindowRun& into, const Body& body) {
  constexpr bool kIsFixed = kForm == WindowForm::kDenseTwoByTwo;
  for (Index i = 0; i < (kIsFixed ? 1 : run.taps[0]); ++i) {
    for (Index j = 0; j < (kIsFixed ? 2 : run.taps[1]); ++j) {
      const Index row = i * run.tap_strides[0] + j * run.tap_strides[1];
      const Index other = i * into.tap_strides[0] + j * into.tap_strides[1];
      for (Index k = 0; k < (kIsFixed ? 2 : run.taps[2]); ++k)
        body(row + k * run.tap_strides[2], other + k * into.tap_strides[2]);
    }
  }
}

// Calls body(row, position, first channel, count of vectors as a type, their Lanes).
template <class T, WindowForm kForm, class Body>
SPECCONV_INLINE void for_each_result(const WindowRun& run, const Body& body) {
  constexpr bool kIsDense = kForm != WindowForm::kScattered;
  constexpr std::integral_constant<int, 4> kSeveral;
  constexpr std::integral_constant<int, 1> kOne;
  for (Index row = 0; row < run.rows; ++row) {
    if (kForm == WindowForm::kDenseTwoByTwo && run.channels == kWidth<T>) {  // as in a shard
      for (Index position = 0; position < run.positions; ++position)
        body(row, position, 0, kOne, Lanes<T, kIsDense>{kWidth<T>});
      continue;
    }
    for (Index position = 0; position < run.positions; ++position) {
      Index first = 0;
      for (; kIsDense && first + kSeveral * kWidth<T> <= run.channels;
           first += kSeveral * kWidth<T>)
        body(row, position, first, kSeveral, Lanes<T, true>{kWidth<T>});
      for_lanes<T, kIsDense>({first, run.channels},
                             [&](Index i, auto lanes)
                                 SPECCONV_INLINE_LAMBDA { body(row, position, i, kOne, lanes); });
    }
  }
}

template <class S>
SPECCONV_INLINE S* window_at(const WindowRun& run, Index row, Index position, Index channel) {
  return static_cast<S*>(run.from) + row * run.from_row_step + position * run.from_step +
         channel * run.channel_stride;
}

template <class S>
SPECCONV_INLINE S* result_at(const WindowRun& run, Index row, Index position) {
  return static_cast<S*>(run.to) + row * run.to_row_step + position * run.to_step;
}

// Several vectors go at once, to share the loops over the taps and hide each other's latency. They
// hold neighbouring channels while there are enough, and then the same ones of neighbouring
// windows.
template <class S, WindowForm kForm, bool kTakesMaximum, class T = Computed<S>>
void pool_run(const WindowRun run) {
  constexpr bool kIsDense = kForm != WindowForm::kScattered;
  constexpr std::integral_constant<int, kMostAbreast> kSeveral;
  const auto factor = static_cast<T>(run.factor);
  struct Steps {
    Index from, to;
  };
  const auto pool_vectors = [&](const S* window, S* result, auto vectors, Steps steps,
                                auto lanes) SPECCONV_INLINE_LAMBDA {
    constexpr int kVectors = decltype(vectors)::value;
    Vec<T> totals[kVectors];
    SPECCONV_UNROLL
    for (Vec<T>& total : totals) total = splat(kTakesMaximum ? -kInfinity<T> : T(0.0));
    for_each_tap<kForm>(run, run, [&](Index tap, Index) SPECCONV_INLINE_LAMBDA {
      SPECCONV_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> x = lanes.get(window + tap + v * steps.from, run.channel_stride);
        totals[v] = kTakesMaximum ? maximum(x, totals[v]) : totals[v] + x;
      }
    });
    SPECCONV_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Lanes<T, true>{lanes.count}.put(result + v * steps.to, 1,
                                      kTakesMaximum ? totals[v] : totals[v] * factor);
    }
  };
  const Index wide = kIsDense ? run.channels - run.channels % (kSeveral * kWidth<T>) : 0;
  for (Index row = 0; row < run.rows; ++row) {
    for (Index position = 0, count = 1; position < run.positions; position += count) {
      if (kIsDense) count = run.positions - position >= kSeveral ? kSeveral : 1;
      const S* const window = window_at<S>(run, row, position, 0);
      S* const result = result_at<S>(run, row, position);
      for (Index p = 0; p < count && wide > 0; ++p) {
        for (Index i = 0; i < wide; i += kSeveral * kWidth<T>) {
          pool_vectors(window + p * run.from_step + i, result + p * run.to_step + i, kSeveral,
                       {kWidth<T>, kWidth<T>}, Lanes<T, true>{kWidth<T>});
        }
      }
      for_lanes<T, kIsDense>({wide, run.channels}, [&](Index i, auto lanes) SPECCONV_INLINE_LAMBDA {
        if (kIsDense && count > 1)
          return pool_vectors(window + i, result + i, kSeveral, {run.from_step, run.to_step},
                              lanes);
        pool_vectors(window + i * run.channel_stride, result + i, std::integral_constant<int, 1>{},
                     {}, lanes);
      });
    }
  }
}

template <class S>
void pool(const WindowRun& run) {
  with_form(run, run.channel_stride == 1, [&](auto form) {
    run.takes_maximum ? pool_run<S, form(), true>(run) : pool_run<S, form(), false>(run);
  });
}

template <class S, WindowForm kForm, class T = Computed<S>>
void unpool_run(const WindowRun run, Index stride, const WindowRun into) {
  const auto factor = static_cast<T>(run.factor);
  for_each_result<T, kForm>(run, [&](Index row, Index position, Index first, auto vectors,
                                     auto lanes) SPECCONV_INLINE_LAMBDA {
    constexpr int kVectors = decltype(vectors)::value;
    const S* const window = window_at<S>(run, row, position, first);
    S* const sums = window_at<S>(into, row, position, first);
    const auto add = [&, own = Lanes<T, true>{lanes.count}](Index tap,
                                                            Vec<T> term) SPECCONV_INLINE_LAMBDA {
      own.put(sums + tap, 1, run.overwrites ? term : own.get(sums + tap, 1) + term);
    };
    Vec<T> unclaimed[kVectors], largest[kVectors];
    for_each_vector<T, kVectors>([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
      unclaimed[v] = lanes.get(result_at<S>(run, row, position) + first * stride + lane, stride);
      largest[v] = splat(-kInfinity<T>);
    });
    if (!run.takes_maximum) {
      return for_each_tap<kForm>(run, into, [&](Index, Index tap) SPECCONV_INLINE_LAMBDA {
        for_each_vector<T, kVectors>([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
          add(tap + lane, unclaimed[v] * factor);
        });
      });
    }
    for_each_tap<kForm>(run, into, [&](Index tap, Index) SPECCONV_INLINE_LAMBDA {
      for_each_vector<T, kVectors>([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
        largest[v] = maximum(lanes.get(window + tap + lane, run.channel_stride), largest[v]);
      });
    });
    for_each_tap<kForm>(run, into, [&](Index tap, Index other) SPECCONV_INLINE_LAMBDA {
      for_each_vector<T, kVectors>([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
        const Vec<T> value = lanes.get(window + tap + lane, run.channel_stride);
        const Bits<T> wins = (value == largest[v]) | is_nan(value);
        add(other + lane, choose(wins, unclaimed[v], Vec<T>{}));
        unclaimed[v] = choose(wins, Vec<T>{}, unclaimed[v]);
      });
    });
  });
}

template <class S>
void unpool(const WindowRun& run, Index stride, const WindowRun& into) {
  with_form(run, run.channel_stride == 1 && stride == 1,
            [&](auto form) { unpool_run<S, form()>(run, stride, into); });
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

// GuardKernels, of kernels/guards.hpp.
#include <cmath>

#include "staged.hpp"

namespace specconv::kernels {
namespace {

constexpr double kLimit = 100;

template <class T>
double any_kind(Trial<T>& t) {
  const double last_whole = kWholeLimit<T> - 1;
  return t.pick({0.0, -0.0, 0.5, -2.5, 3.0, -77.0, kLimit, kLimit + 1, last_whole, -last_whole - 1,
                 kNan, kInfinity, -kInfinity});
}

template <class T>
Kinds kinds_of(double value) {
  const auto when = [](bool holds, Kinds kinds) { return holds ? kinds : 0; };
  return when(value == 0, kind::kZero) | when(value < 0, kind::kNegative) |
         when(value > 0, kind::kPositive) |
         when(value != std::round(value) || std::abs(value) >= kWholeLimit<T>, kind::kFractional) |
         when(std::isnan(value), kind::kNan) | when(value == -kInfinity, kind::kMinusInf) |
         when(value == kInfinity, kind::kPlusInf) |
         when(std::isfinite(value) && std::abs(value) > kLimit, kind::kHuge);
}

template <class T>
Staged<T> of_every_kind(Trial<T>& t) {
  Staged<T> s(t, t.number % 9);
  s.for_each([&](Index at, Index, Index) { s.values.set(at, any_kind(t)); });
  return s;
}

TEST(Guards, FindKinds) {
  run_trials(40, []<class T>(Trial<T>& t) {
    const Staged<T> s = of_every_kind(t);
    const Kinds wanted = t.number < 16 ? 1U << t.number % 8 : t.between(0, 255);
    Masks masks(s.count);
    unsigned lanes = 0;
    s.for_each([&](Index at, Index i, Index lane) {
      masks.expect_if((kinds_of<T>(s.values[at]) & wanted) != 0, i, lane);
      lanes |= masks.expected[i];
    });
    EXPECT_EQ(t.kernels.guards.find_kinds(s.vectors(), wanted, kLimit, masks.actual.data()), lanes);
  });
}

TEST(Guards, DropLarge) {
  run_trials(9, []<class T>(Trial<T>& t) {
    const Staged<T> s(t, t.number);
    auto& ceilings = t.random("ceilings", t.lanes, 0, 1);
    Masks masks(s.count);
    s.for_each([&](Index at, Index i, Index lane) {
      if (t.one_in(4)) s.values.set(at, -ceilings[lane]);
      masks.expect_if(std::abs(s.values[at]) >= ceilings[lane], i, lane);
      if (has_lane(masks.expected[i], lane)) s.values.expect(at, 0);
    });
    t.kernels.guards.drop_large(s.vectors(), ceilings.data(), masks.actual.data());
  });
}

TEST(Guards, View) {
  run_trials(36, []<class T>(Trial<T>& t) {
    const Staged<T> s = of_every_kind(t);
    const View<T> view{static_cast<typename View<T>::Form>(t.number / 12),
                       t.template pick<T>({1, 4}),
                       t.template pick<T>({8, 128}),
                       0.25,
                       static_cast<Kinds>(t.between(0, 127)),
                       static_cast<Kinds>(t.between(0, 127))};
    s.for_each([&](Index at, Index, Index) {
      const double size = std::abs(s.values[at]);
      const Kinds kinds = kinds_of<T>(s.values[at]);
      if (view.form == View<T>::kBand) {
        s.values.expect(at, size > view.low && size <= view.high ? s.values[at] / 4 : 0);
      } else if (view.form == View<T>::kIndicator) {
        s.values.expect(at, int{(kinds & view.plus) != 0} - int{(kinds & view.minus) != 0});
      } else {
        const double digit = std::floor(std::fmod(size, view.high) / view.low);
        s.values.expect(at,
                        (kinds & kind::kFractional) != 0 ? 0 : std::copysign(digit, s.values[at]));
      }
    });
    t.kernels.guards.view(s.vectors(), view);
  });
}

TEST(Guards, Correct) {
  run_trials(36, []<class T>(Trial<T>& t) {
    const Staged<T> s(t, t.number / 4);
    const std::vector<LaneMask> masks = random_masks(t, s.count);
    s.for_each([&](Index at, Index i, Index lane) {
      s.values.set(at, s.values[at] * t.pick({3.0, 1e7}));
      const double x = s.values[at];
      const double corrected[] = {std::max(x, 0.0), std::min(x, 0.0), std::nearbyint(x), kNan};
      if (has_lane(masks[i], lane)) s.values.expect(at, corrected[t.number % 4]);
    });
    t.kernels.guards.correct(s.vectors(), static_cast<Correction>(t.number % 4), masks.data());
  });
}

TEST(Guards, Merge) {
  run_trials(27, []<class T>(Trial<T>& t) {
    const Staged<T> s(t, t.number / 3);
    auto& old = t.random("old", s.count * t.lanes);
    auto& bias = t.random("bias", t.lanes);
    const Merge<T> merge{static_cast<typename Merge<T>::Form>(t.number % 3), 2, 4, t.one_in(2)};
    s.for_each([&](Index at, Index i, Index lane) {
      if (t.one_in(5)) old.set(i * t.lanes + lane, kNan);
      const double before = old[i * t.lanes + lane];
      const double term = 8 * (merge.rounds ? std::nearbyint(s.values[at]) : s.values[at]);
      const bool is_any = s.values[at] > 0.5;
      const double merged[] = {term + bias[lane], before + term + bias[lane],
                               before + (is_any ? 2 : 0)};
      s.values.expect(at, std::isnan(before) ? kNan : merged[t.number % 3], 2);
    });
    t.kernels.guards.merge(s.vectors(), old.data(), merge, bias.data());
  });
}

TEST(Guards, Restore) {
  run_trials(9, []<class T>(Trial<T>& t) {
    const Staged<T> s(t, t.number);
    auto& old = t.random("old", s.count * t.lanes);
    const std::vector<LaneMask> masks = random_masks(t, s.count);
    s.for_each([&](Index at, Index i, Index lane) {
      if (!has_lane(masks[i], lane)) s.values.expect(at, old[i * t.lanes + lane]);
    });
    t.kernels.guards.restore(s.vectors(), old.data(), masks.data());
  });
}

template <class T>
Array<T>& random_counts(Trial<T>& t, const char* name, Index vectors) {
  auto& counts = t.poisoned(name, vectors * t.lanes);
  for (Index i = 0; i < counts.size(); ++i) counts.set(i, static_cast<double>(t.between(0, 3)));
  return counts;
}

TEST(Guards, CountLanes) {
  run_trials(9, []<class T>(Trial<T>& t) {
    auto& counts = random_counts(t, "counts", t.number);
    const std::vector<LaneMask> masks = random_masks(t, t.number);
    for (Index i = 0; i < counts.size(); ++i) {
      counts.expect(i, counts[i] + (has_lane(masks[i / t.lanes], i % t.lanes) ? 1 : 0));
    }
    t.kernels.guards.count_lanes(masks.data(), t.number, counts.data());
  });
}

TEST(Guards, SumWindows) {
  run_trials(30, []<class T>(Trial<T>& t) {
    auto& counts = random_counts(t, "counts", t.number);
    const std::vector<LaneMask> short_lanes = random_masks(t, 2);
    const CountWindow window{t.between(1, 5), t.between(2, 6), short_lanes[0], short_lanes[1]};
    for (Index i = 0; i < counts.size(); ++i) {
      double sum = 0;
      const Index end = window.terms - (has_lane(window.without_last, i % t.lanes) ? 1 : 0);
      for (Index term = has_lane(window.without_first, i % t.lanes) ? 1 : 0; term < end; ++term) {
        const Index at = i + term * window.distance * t.lanes;
        sum += at < counts.size() ? counts[at] : 0;
      }
      counts.expect(i, sum);
    }
    t.kernels.guards.sum_windows(counts.data(), t.number, window);
  });
}

TEST(Guards, AddCounts) {
  run_trials(12, []<class T>(Trial<T>& t) {
    auto& counts = random_counts(t, "counts", t.number / 2);
    auto& totals = random_counts(t, "totals", t.number / 2);
    const bool across_lanes = t.number % 2 == 0;
    for (Index i = 0; i < counts.size(); ++i) {
      double sum = totals[i];
      for (Index lane = 0; lane < t.lanes; ++lane) {
        sum += across_lanes || lane == i % t.lanes ? counts[i / t.lanes * t.lanes + lane] : 0;
      }
      totals.expect(i, sum);
    }
    t.kernels.guards.add_counts(counts.data(), t.number / 2, across_lanes, totals.data());
  });
}

TEST(Guards, SumInfinities) {
  run_trials(9, []<class T>(Trial<T>& t) {
    const Staged<T> s(t, t.number);
    auto& counts = random_counts(t, "counts", s.count);
    s.for_each([&](Index at, Index i, Index lane) {
      double signs = 0.2 * t.signed_unit();  // a transform's noise
      double sum = 0;
      for (Index left = static_cast<Index>(counts[i * t.lanes + lane]); left > 0; --left) {
        const double sign = t.pick({1, 1, -1, -1, 0});
        signs += sign;
        sum += sign * kInfinity;
      }
      s.values.set(at, signs);
      s.values.expect(at, sum);
    });
    t.kernels.guards.sum_infinities(s.vectors(), counts.data());
  });
}

TEST(Guards, KindsIn) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const Index stride = t.pick({1, 1, 3});
    auto& row = t.poisoned("row", t.number * stride);
    const double usual = any_kind(t);
    Kinds kinds = 0;
    for (Index i = 0; i < t.number; ++i) {
      row.set(i * stride, t.one_in(t.number) ? any_kind(t) : usual);
      kinds |= kinds_of<T>(row[i * stride]) & ~kind::kHuge;
    }
    EXPECT_EQ(t.kernels.guards.kinds_in({row.data(), t.number, stride}), kinds);
  });
}

TEST(Guards, Measure) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const Index count = t.number == 1 ? 5000 : t.number;
    const Index stride = t.pick({1, 1, 3});
    auto& row = t.poisoned("row", count * stride);
    Magnitudes expected{2, 10};
    Magnitudes actual = expected;
    for (Index i = 0; i < count; ++i) {
      row.set(i * stride,
              static_cast<double>(t.between(-count, count)) / 4 * (i < 50 ? 1 : 0x1p-8));
      expected.peak = std::max(expected.peak, std::abs(row[i * stride]));
      expected.total += std::abs(row[i * stride]);
    }
    t.kernels.guards.measure({row.data(), count, stride}, actual);
    EXPECT_EQ(actual.peak, expected.peak);
    EXPECT_NEAR(actual.total, expected.total, 1e-5 * expected.total);
  });
}

}  // namespace
}  // namespace specconv::kernels

// kernels/transforms.hpp.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "trial.hpp"

namespace specconv::kernels {
namespace {

using Sizes = std::array<Index, kAxes>;  // 1 along an unused axis

constexpr double kTurn = 2 * std::numbers::pi;

Index volume(const Sizes& sizes) { return sizes[0] * sizes[1] * sizes[2]; }

std::vector<Sizes> points_within(const Sizes& extent) {
  std::vector<Sizes> points;
  points.reserve(volume(extent));
  for (Index i = 0; i < volume(extent); ++i) {
    points.push_back({i / extent[2] / extent[1], i / extent[2] % extent[1], i % extent[2]});
  }
  return points;
}

Sizes random_extent(conv_test::Random& random, Sizes sizes) {
  for (Index& size : sizes) size = random.one_in(2) ? size : random.between(1, size);
  return sizes;
}

// A poisoned tile, with gaps in some trials.
template <class T>
struct TestTile {
  TestTile(Trial<T>& t, const char* name, const Sizes& extent) : points(points_within(extent)) {
    Index stride = t.lanes;
    for (int a = kAxes - 1; a >= 0; --a) {
      tile.stride[a] = stride + t.pick({0, 0, 3});
      tile.extent[a] = extent[a];
      stride = tile.stride[a] * extent[a];
    }
    values = &t.poisoned(name, at(points.back()) + t.lanes);
    tile.data = values->data();
  }

  void randomize(Trial<T>& t) {
    for (const Sizes& point : points) {
      const Index first = at(point);
      for (Index lane = 0; lane < t.lanes; ++lane) values->set(first + lane, t.signed_unit());
    }
  }

  Index at(const Sizes& p) const {
    return p[0] * tile.stride[0] + p[1] * tile.stride[1] + p[2] * tile.stride[2];
  }

  std::vector<Sizes> points;
  Tile<T> tile{};
  Array<T>* values;
};

// Runs transforms of one size, with no more scratch than the contract gives.
template <class T>
class Transformer {
 public:
  Transformer(Trial<T>& t, const Sizes& sizes, bool is_fft) : t_(t) {
    Index longest = 0;
    for (int a = 0; a < kAxes; ++a) {
      if (sizes[a] == 1) continue;
      ++basis_.rank;
      basis_.size[a] = sizes[a];
      longest = greater(longest, sizes[a]);
      if (is_fft && sizes[a] > kLargestFftCodelet) basis_.twiddles[a] = twiddles(sizes[a]);
    }
    frequencies = is_fft ? fft_frequencies(volume(sizes), basis_.rank) : volume(sizes);
    width = (is_fft ? 2 : 1) * t.lanes;
    stride = width + t.pick({0, 5});
    const Index vectors = transform_scratch_vectors(volume(sizes), basis_.rank, longest);
    scratch_ = &t.poisoned("scratch", vectors * t.lanes);
    scratch_->allow_anything();
  }

  Array<T>& forward(Transform<T> transform, const TestTile<T>& from) {
    Array<T>& spectrum = new_spectrum();
    transform(basis_, from.tile, {spectrum.data(), stride}, scratch_->data());
    for_each_element([&](Index at) { spectrum.expect_finite(at); });
    return spectrum;
  }

  // Of the spectrum whose elements are value_at(offset).
  template <class ValueAt>
  void inverse(Transform<T> transform, const TestTile<T>& to, const ValueAt& value_at) {
    Array<T>& spectrum = new_spectrum();
    for_each_element([&](Index at) {
      spectrum.set(at, value_at(at));
      spectrum.expect_finite(at);  // it may be overwritten
    });
    transform(basis_, to.tile, {spectrum.data(), stride}, scratch_->data());
  }

  Index frequencies, width, stride;

 private:
  const T* twiddles(Index size) {
    Array<T>& table = t_.poisoned("twiddles", 2 * size);
    for (Index k = 0; k < size; ++k) {
      table.set(2 * k, std::cos(kTurn * k / size));
      table.set(2 * k + 1, -std::sin(kTurn * k / size));
    }
    return table.data();
  }

  Array<T>& new_spectrum() { return t_.poisoned("spectrum", (frequencies - 1) * stride + width); }

  template <class Body>
  void for_each_element(const Body& body) const {
    for (Index f = 0; f < frequencies; ++f) {
      for (Index i = 0; i < width; ++i) body(f * stride + i);
    }
  }

  Trial<T>& t_;
  Basis<T> basis_{};
  Array<T>* scratch_;
};

template <class T>
void check_winograd(Trial<T>& t, const Sizes& sizes, const Sizes& taps) {
  Sizes outputs{};
  double magnitude = std::sqrt(volume(taps));
  for (int a = 0; a < kAxes; ++a) {
    outputs[a] = sizes[a] + 1 - taps[a];
    magnitude *= greater<Index>(sizes[a] - 3, 1);  // larger transforms amplify rounding more
  }
  TestTile<T> data(t, "data", sizes), factor(t, "factor", taps), out(t, "out", outputs);
  data.randomize(t);
  factor.randomize(t);
  Transformer<T> transformer(t, sizes, false);
  const Array<T>& left = transformer.forward(t.kernels.winograd.of_data, data);
  const Array<T>& right = transformer.forward(t.kernels.winograd.of_factor, factor);
  transformer.inverse(t.kernels.winograd.inverse, out,
                      [&](Index at) { return left.result(at) * right.result(at); });
  for (const Sizes& output : out.points) {
    double sums[kMaxLanes] = {};
    for (const Sizes& tap : factor.points) {
      const T* d = data.tile.data + data.at(output) + data.at(tap);
      const T* g = factor.tile.data + factor.at(tap);
      for (Index lane = 0; lane < t.lanes; ++lane) sums[lane] += double{d[lane]} * g[lane];
    }
    for (Index lane = 0; lane < t.lanes; ++lane) {
      out.values->expect(out.at(output) + lane, sums[lane], magnitude);
    }
  }
}

TEST(Winograd, CorrelatesALineOfEverySizeWithEveryNumberOfTaps) {
  std::vector<std::pair<Index, Index>> cases;
  for (const Index size : kWinogradSizes) {
    for (Index taps = 1; taps <= size; ++taps) cases.emplace_back(size, taps);
  }
  run_trials(std::ssize(cases), [&]<class T>(Trial<T>& t) {
    check_winograd(t, {1, 1, cases[t.number].first}, {1, 1, cases[t.number].second});
  });
}

TEST(Winograd, CorrelatesPlanesAndVolumes) {
  run_trials(16, []<class T>(Trial<T>& t) {
    Sizes sizes = {1, 1, 1}, taps = sizes;
    for (int a = t.number % 4 == 0 ? 0 : 1; a < kAxes; ++a) {
      sizes[a] = kWinogradSizes[t.between(0, std::ssize(kWinogradSizes) - 1)];
      taps[a] = t.between(1, sizes[a]);
    }
    check_winograd(t, sizes, taps);
  });
}

// The order of frequencies is the transform's own. The phase of an impulse one step along an axis
// shows each one's number on that axis.
template <class T>
std::vector<Sizes> find_frequencies(Trial<T>& t, Transformer<T>& transformer, const Sizes& sizes) {
  std::vector<Sizes> found(transformer.frequencies);
  for (int a = 0; a < kAxes; ++a) {
    if (sizes[a] == 1) continue;
    Sizes extent = {1, 1, 1};
    extent[a] = 2;
    const TestTile<T> impulse(t, "impulse", extent);
    for (Index lane = 0; lane < t.lanes; ++lane) {
      impulse.values->set(lane, 0);
      impulse.values->set(impulse.tile.stride[a] + lane, 1);
    }
    const Array<T>& spectrum = transformer.forward(t.kernels.fft.forward, impulse);
    for (Index f = 0; f < transformer.frequencies; ++f) {
      const Index at = f * transformer.stride;
      const double turns = std::atan2(-spectrum.result(at + t.lanes), spectrum.result(at)) / kTurn;
      found[f][a] = (std::lround(turns * sizes[a]) + sizes[a]) % sizes[a];
    }
  }
  return found;
}

// With their conjugates, they must be all that there are.
void expect_complete(const std::vector<Sizes>& frequencies, const Sizes& sizes) {
  std::vector<bool> seen(volume(sizes));
  for (const Sizes& k : frequencies) {
    for (const Index sign : {1, -1}) {
      Index at = 0;
      for (int a = 0; a < kAxes; ++a) at = at * sizes[a] + (sizes[a] + sign * k[a]) % sizes[a];
      seen.at(at) = true;
    }
  }
  EXPECT_EQ(std::count(seen.begin(), seen.end(), false), 0);
}

template <class T>
void check_fft(Trial<T>& t, const Sizes& sizes) {
  Transformer<T> transformer(t, sizes, true);
  const std::vector<Sizes> frequencies = find_frequencies(t, transformer, sizes);
  expect_complete(frequencies, sizes);

  TestTile<T> in(t, "in", random_extent(t, sizes));
  in.randomize(t);
  Array<T>& spectrum = transformer.forward(t.kernels.fft.forward, in);
  // The definition is slow, so it checks a sample. The way back checks every frequency.
  for (int sample = 0; sample < 6; ++sample) {
    const Index f = t.between(0, transformer.frequencies - 1), lane = t.between(0, t.lanes - 1);
    double re = 0, im = 0;
    for (const Sizes& point : in.points) {
      double turns = 0;
      for (int a = 0; a < kAxes; ++a) {
        turns += static_cast<double>(point[a] * frequencies[f][a] % sizes[a]) / sizes[a];
      }
      const double value = (*in.values)[in.at(point) + lane];
      re += value * std::cos(kTurn * turns);
      im -= value * std::sin(kTurn * turns);
    }
    const double magnitude = 2 * std::sqrt(in.points.size());
    spectrum.expect(f * transformer.stride + lane, re, magnitude);
    spectrum.expect(f * transformer.stride + t.lanes + lane, im, magnitude);
  }

  const TestTile<T> out(t, "out", random_extent(t, sizes));
  transformer.inverse(t.kernels.fft.inverse, out, [&](Index at) { return spectrum.result(at); });
  const double points = volume(sizes);
  for (const Sizes& p : out.points) {
    const Index* extent = in.tile.extent;
    const bool given = p[0] < extent[0] && p[1] < extent[1] && p[2] < extent[2];
    const Index from = in.at(p), to = out.at(p);
    for (Index lane = 0; lane < t.lanes; ++lane) {
      out.values->expect(to + lane, given ? points * (*in.values)[from + lane] : 0, points);
    }
  }
}

// Each up to `most`, and a `deep` one, whose complex FFT takes two radix passes.
std::vector<Index> fft_sizes(Index most, Index deep) {
  std::vector<Index> sizes = {deep};
  for (Index size = 1; size <= most; ++size) {
    if (is_fft_size(size)) sizes.push_back(size);
  }
  return sizes;
}

TEST(Fft, TransformsALineOfEverySize) {
  static_assert(is_fft_size(576));
  const std::vector<Index> sizes = fft_sizes(160, 576);
  run_trials(std::ssize(sizes), [&]<class T>(Trial<T>& t) {
    check_fft(t, {1, 1, sizes[t.number]});
  });
}

// Only the axes before the last have complex lines.
TEST(Fft, TransformsAPlaneOfEveryHeight) {
  static_assert(is_fft_size(288));
  const std::vector<Index> sizes = fft_sizes(64, 288);
  run_trials(std::ssize(sizes), [&]<class T>(Trial<T>& t) {
    check_fft(t, {1, sizes[t.number], 4});
  });
}

TEST(Fft, TransformsVolumes) {
  static constexpr Sizes kSizes[] = {{2, 2, 2}, {4, 6, 8}, {6, 2, 10}, {36, 4, 2}, {2, 4, 40}};
  run_trials(std::ssize(kSizes), []<class T>(Trial<T>& t) { check_fft(t, kSizes[t.number]); });
}

}  // namespace
}  // namespace specconv::kernels

// Each operator against a naive reference and its finite differences.
#include "ops/operators.hpp"

#include <algorithm>
#include <cmath>

#include "support/op_case.hpp"

namespace graph_test {
namespace {

using namespace specconv::ops;

Reference each_element(double (*function)(double)) {
  return [function](const Tensors& in) {
    Tensor out = in[0];
    for (double& value : out) value = function(value);
    return out;
  };
}

double identity(double x) { return x; }
double relu(double x) { return std::max(x, 0.0); }

TEST(Operators, Activations) {
  OpCase(kRelu).input(3, 5, 4).expect_matches(each_element(relu));
  OpCase(kRelu).input(19).expect_matches(each_element(relu));
  OpCase(kTanh).input(2, 3, 2, 3).expect_matches(each_element([](double x) {
    return std::tanh(x);
  }));
  OpCase(kStraightThroughRelu)
      .input(3, 7)
      .differentiates_as(each_element(identity))
      .expect_matches(each_element(relu));
}

TEST(Operators, Curves) {
  using enum specconv::kernels::Curve;
  const auto expect = [](specconv::kernels::Curve curve, double (*function)(double)) {
    OpCase(kActivation)
        .attributes(Activation{curve, 0.25})
        .input(3, 5, 4)
        .expect_matches(each_element(function));
  };
  expect(kLeakyRelu, [](double x) { return std::max(x, x / 4); });
  expect(kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); });
  expect(kSilu, [](double x) { return x / (1 + std::exp(-x)); });
  expect(kGelu, [](double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; });
}

TEST(Operators, Multiply) {
  const Reference product = [](const Tensors& in) {
    const bool first_repeats = in[0].size() < in[1].size();
    const Tensor& gate = in[first_repeats ? 0 : 1];
    Tensor out = in[first_repeats ? 1 : 0];
    for (std::size_t i = 0; i < out.size(); ++i) out[i] *= gate[i * gate.size() / out.size()];
    return out;
  };
  OpCase(kMultiply).input(3, 5, 2).input(3, 5, 2).expect_matches(product);
  OpCase(kMultiply).input(19, 5, 2).input(19, 1, 1).expect_matches(product);
  OpCase(kMultiply).input(3, 1, 1).input(3, 5, 2).expect_matches(product);
  OpCase(kMultiply).input(3, 5, 2).input(2, 1, 1).expect_refusal(SC_INVALID_SHAPE, "multiplied");
}

TEST(Operators, Concat) {
  OpCase(kConcat).input(3, 5, 2).input(4, 5, 2).expect_matches([](const Tensors& in) {
    Tensor out;
    for (std::int64_t sample = 0; sample < kSamples; ++sample) {
      for (const Tensor& part : in) {
        const std::int64_t count = std::ssize(part) / kSamples;
        out.insert(out.end(), part.begin() + sample * count, part.begin() + (sample + 1) * count);
      }
    }
    return out;
  });
  OpCase(kConcat).input(3, 5, 2).input(3, 2, 5).expect_refusal(SC_INVALID_SHAPE, "joined");
}

TEST(Operators, Add) {
  OpCase(kAdd).input(3, 5, 2).input(3, 5, 2).expect_matches([](const Tensors& in) {
    Tensor out = in[0];
    for (std::size_t i = 0; i < out.size(); ++i) out[i] += in[1][i];
    return out;
  });
  OpCase(kAdd).input(3, 5).input(5, 3).expect_refusal(SC_INVALID_SHAPE,
                                                      "3x5 cannot be added to 5x3");
}

TEST(Operators, DropoutHasOneMaskInEverySetting) {
  const Dropout half{0.5, 7};
  TestGraph t({}, {{kSamples, 5, 3, 2}});
  ASSERT_EQ(t.plan({t.add(kDropout, {t.input()}, &half)}), SC_OK);
  const Tensor mask = t.run({Tensor(60, 1)}).outputs[0];
  const auto kept = std::count(mask.begin(), mask.end(), 2.0);
  EXPECT_NEAR(kept, 30, 12);
  EXPECT_EQ(std::count(mask.begin(), mask.end(), 0.0), 60 - kept);

  OpCase dropout = OpCase(kDropout).attributes(half).input(5, 3, 2);
  dropout.expect_matches([&](const Tensors& in) {
    Tensor out = in[0];
    for (std::size_t i = 0; i < out.size(); ++i) out[i] *= mask[i];
    return out;
  });
  dropout.inference().expect_matches(each_element(identity));
  dropout.attributes(Dropout{1}).expect_refusal(SC_INVALID_ARGUMENT, "below 1");
}

constexpr int kHeight = 6;
constexpr int kWidth = 4;

// For each place of the window, the taps that it has on one plane. Those in the padding are NaN.
Tensors windows_on(const Tensor& images, std::int64_t plane, const Window& w) {
  Tensors all;
  const auto last = [&](int axis, int side) {
    return side - 1 + w.padding[axis] - (w.kernel[axis] - 1) * w.dilation[axis];
  };
  for (std::int64_t top = -w.padding[0]; top <= last(0, kHeight); top += w.stride[0]) {
    for (std::int64_t left = -w.padding[1]; left <= last(1, kWidth); left += w.stride[1]) {
      Tensor& taps = all.emplace_back();
      for (std::int64_t tap = 0; tap < w.kernel[0] * w.kernel[1]; ++tap) {
        const std::int64_t y = top + tap / w.kernel[1] * w.dilation[0];
        const std::int64_t x = left + tap % w.kernel[1] * w.dilation[1];
        const bool inside = 0 <= y && y < kHeight && 0 <= x && x < kWidth;
        taps.push_back(inside ? images[(plane * kHeight + y) * kWidth + x] : NAN);
      }
    }
  }
  return all;
}

// Folds each window's taps inside the image into `start`.
Reference pooled(const Window& window, double start,
                 const std::function<double(double, double)>& fold) {
  return [=](const Tensors& in) {
    Tensor out;
    for (std::int64_t plane = 0; plane < std::ssize(in[0]) / kHeight / kWidth; ++plane) {
      for (const Tensor& taps : windows_on(in[0], plane, window)) {
        out.push_back(start);
        for (const double tap : taps)
          out.back() = std::isnan(tap) ? out.back() : fold(out.back(), tap);
      }
    }
    return out;
  };
}

Reference averaged(const Window& window) {
  const auto taps = static_cast<double>(window.kernel[0] * window.kernel[1]);
  return pooled(window, 0, [taps](double sum, double tap) { return sum + tap / taps; });
}

TEST(Operators, Pooling) {
  const auto larger = [](double a, double b) { return std::max(a, b); };
  const auto on_image = [](const Operator& op) { return OpCase(op).input(3, kHeight, kWidth); };
  for (const Window& window :
       {Window{{2, 2}, {2, 2}}, Window{{3, 2}, {2, 1}, {1, 1}, {1, 1}}, Window{{4, 3}, {4, 3}}}) {
    on_image(kMaxPool).attributes(Pooling{window}).expect_matches(pooled(window, -9, larger));
    on_image(kMaxPool).attributes(Pooling{window, true}).expect_matches(pooled(window, 0, larger));
    on_image(kAveragePool).attributes(Pooling{window}).expect_matches(averaged(window));
  }
  on_image(kGlobalAveragePool).expect_matches(averaged({{kHeight, kWidth}}));
  on_image(kMaxPool).attributes(Pooling{{{2, 5}}}).expect_refusal(SC_INVALID_SHAPE, "does not fit");
  OpCase(kGlobalAveragePool).input(3, 8).expect_refusal(SC_UNSUPPORTED, "height and width");
}

// Of two input channels and four output channels.
Reference convolved(const Conv& conv) {
  return [conv](const Tensors& in) {
    const std::int64_t group_inputs = 2 / conv.groups;
    Tensor out;
    for (std::int64_t sample = 0; sample < kSamples; ++sample) {
      const Tensors planes[] = {windows_on(in[0], 2 * sample, conv.window),
                                windows_on(in[0], 2 * sample + 1, conv.window)};
      for (std::int64_t k = 0; k < 4; ++k) {
        for (std::size_t place = 0; place < planes[0].size(); ++place) {
          out.push_back(in.size() > 2 ? in[2][k] : 0);
          const double* weight = &in[1][k * in[1].size() / 4];
          for (std::int64_t c = 0; c < group_inputs; ++c) {
            for (const double tap : planes[k * conv.groups / 4 * group_inputs + c][place]) {
              out.back() += *weight++ * (std::isnan(tap) ? 0 : tap);
            }
          }
        }
      }
    }
    return out;
  };
}

TEST(Operators, Conv) {
  const auto with = [](const Conv& conv) {
    return OpCase(kConv).attributes(conv).input(2, kHeight, kWidth);
  };
  const Conv plain{{{3, 3}, {1, 1}, {1, 1}, {1, 0}}};
  with(plain).weights({4, 2, 3, 3}).weights({4}).expect_matches(convolved(plain));
  with(plain).frozen({4, 2, 3, 3}).weights({4}).expect_matches(convolved(plain));
  const Conv spread{{{2, 3}, {2, 1}, {2, 1}, {0, 1}}, 2};
  with(spread).weights({4, 1, 2, 3}).expect_matches(convolved(spread));
  with(spread).weights({4, 1, 2, 3}).inference().expect_matches(convolved(spread));
  with(plain).weights({4, 3, 3, 3}).expect_refusal(SC_INVALID_SHAPE, "must be 4x2x3x3");
  with(plain)
      .weights({4, 2, 3, 3})
      .weights({3})
      .expect_refusal(SC_INVALID_SHAPE, "a bias for each");
}

TEST(Operators, Dense) {
  OpCase dense = OpCase(kDense).only(Layout::kShard).input(2, kHeight, kWidth);
  dense.weights({4, 2, kHeight, kWidth}).expect_matches(convolved({{{kHeight, kWidth}}}));
  dense.weights({4}).expect_matches(convolved({{{kHeight, kWidth}}}));
}

constexpr int kChannels = 5;
constexpr int kPixels = 6;

std::pair<double, double> mean_and_variance(const Tensor& x, std::size_t channel) {
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (i / kPixels % kChannels != channel) continue;
    sum += x[i] / (kSamples * kPixels);
    squares += x[i] * x[i] / (kSamples * kPixels);
  }
  return {sum, squares - sum * sum};
}

Reference normalized(const BatchNormalization& norm, bool training) {
  return [=](const Tensors& in) {
    Tensor out = in[0];
    for (std::size_t c = 0; c < kChannels; ++c) {
      const auto [mean, variance] =
          training ? mean_and_variance(in[0], c) : std::pair(in[3][c], in[4][c]);
      for (std::size_t i = 0; i < out.size(); ++i) {
        if (i / kPixels % kChannels != c) continue;
        out[i] = (out[i] - mean) / std::sqrt(variance + norm.epsilon) * in[1][c] + in[2][c];
        if (in.size() > 5) out[i] += in[5][i];
        if (norm.relu) out[i] = relu(out[i]);
      }
    }
    return out;
  };
}

TEST(Operators, BatchNormalization) {
  for (const bool with_relu : {false, true}) {
    for (const bool with_residual : {false, true}) {
      const BatchNormalization norm{.epsilon = 1e-3, .relu = with_relu};
      OpCase c = OpCase(kBatchNormalization).attributes(norm).input(kChannels, 3, 2);
      c.weights({kChannels}).weights({kChannels}).frozen({kChannels}).frozen({kChannels});
      if (with_residual) c.input(kChannels, 3, 2);
      OpCase(c).only(Layout::kChannelsLast).expect_matches(normalized(norm, true));
      OpCase(c).only(Layout::kShard).expect_refusal(SC_UNSUPPORTED, "whole batch");
      BatchNormalization fixed = norm;
      fixed.is_fixed = true;
      OpCase(c)
          .attributes(fixed)
          .only(Layout::kChannelsLast)
          .expect_matches(normalized(norm, false));
      c.inference().expect_matches(normalized(norm, false));
    }
  }
}

TEST(Operators, LayerNormalization) {
  OpCase norm = OpCase(kLayerNormalization).attributes(LayerNormalization{1e-3});
  norm.input(kChannels, 3, 2).weights({kChannels}).weights({kChannels});
  OpCase(norm).only(Layout::kShard).expect_refusal(SC_UNSUPPORTED, "shards");
  norm.only(Layout::kChannelsLast).expect_matches([](const Tensors& in) {
    Tensor out = in[0];
    for (std::size_t i = 0; i < out.size(); ++i) {
      const std::size_t channel = i / kPixels % kChannels;
      double mean = 0;
      double square = 0;
      for (std::size_t c = 0; c < kChannels; ++c) {
        const double x = in[0][i - channel * kPixels + c * kPixels];
        mean += x / kChannels;
        square += x * x / kChannels;
      }
      out[i] = (out[i] - mean) / std::sqrt(square - mean * mean + 1e-3) * in[1][channel] +
               in[2][channel];
    }
    return out;
  });
}

TEST(Operators, BatchNormalizationsRunningStatisticsFollowTheBatch) {
  const BatchNormalization norm{.rate = 0.25};
  TestGraph t({}, {{kSamples, kChannels, kPixels}});
  std::vector<Value*> inputs = {t.input()};
  for (const bool trained : {true, true, false, false})
    inputs.push_back(t.weights({kChannels}, trained));
  ASSERT_EQ(t.plan({t.add(kBatchNormalization, inputs, &norm)}), SC_OK);
  Tensors expected = t.random_leaves();
  for (std::size_t c = 0; c < kChannels; ++c) {
    const auto [mean, variance] = mean_and_variance(expected[0], c);
    expected[3][c] = 0.75 * expected[3][c] + 0.25 * mean;
    expected[4][c] = 0.75 * expected[4][c] + 0.25 * variance * 12 / 11;
  }
  EXPECT_TRUE(all_near(t.run(t.random_leaves()).leaves, expected, 1e-14));
}

}  // namespace
}  // namespace graph_test

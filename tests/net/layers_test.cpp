// What layers compute, against values worked out by hand or by libm.
#include <algorithm>

#include "base/scalar.hpp"
#include "support.hpp"

namespace specconv::test {
namespace {

// A network without weights, whose logits are its layers' outputs.
template <class T>
void run_on(TestNet<T>& t, const std::vector<T>& images) {
  t.weights.resize(1);
  std::copy(images.begin(), images.end(), t.images.begin());
  ASSERT_EQ(t.predict(), SC_OK) << t.message();
}

Spec inference(std::vector<sc_layer> layers, std::array<std::int64_t, 3> input,
               std::int64_t batch) {
  return {std::move(layers), input, batch, SC_SCHEDULE_AUTO, SC_NET_INFERENCE};
}

template <class T>
void expect_accurate_functions(double bound) {
  std::vector<T> points = {0, T(1e-20), T(-1e30), T(1e30)};
  for (int i = -1000; i <= 1000; ++i) points.push_back(static_cast<T>(i * std::abs(i) * 5e-5));
  for (const sc_isa isa : supported_isas()) {
    Spec s = inference({layer(SC_LAYER_TANH)}, {std::ssize(points), 1, 1}, 1);
    s.isa = isa;
    TestNet<T> t(s);
    run_on(t, points);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double expected = std::tanh(double{points[i]});
      ASSERT_NEAR(t.logits[i], expected, bound * std::abs(expected)) << points[i];
    }
    // With one logit at x and the rest at 0, the loss of another class is log(classes - 1 + e^x).
    s.layers = {dropout(0)};
    for (const int classes : {2, 3, 1000}) {
      s.input = {classes, 1, 1};
      TestNet<T> loss(s);
      loss.labels[0] = 1;
      for (int step = -100; step <= 100; step += 3) {
        std::vector<T> logits(classes);
        logits[0] = static_cast<T>(step) / 2;
        run_on(loss, logits);
        const double expected = std::log(classes - 1 + std::exp(double{logits[0]}));
        // Each term of the sum may add a rounding error.
        ASSERT_NEAR(loss.result.loss, expected, bound * (classes / 8.0 + 1 + expected))
            << logits[0];
      }
    }
  }
}

TEST(Layers, TanhExpAndLogAreAccurateInFloat32) { expect_accurate_functions<float>(4e-7); }
TEST(Layers, TanhExpAndLogAreAccurateInFloat64) { expect_accurate_functions<double>(8e-16); }

TEST(Layers, ScalarFunctionsAreAccurate) {
  for (int i = 0; i <= 1000; ++i) {
    const double x = std::pow(1.7, i - 500);
    EXPECT_NEAR(square_root(x), std::sqrt(x), 3e-16 * std::sqrt(x));
    EXPECT_NEAR(cos_pi(i / 1000.0), std::cos(M_PI * i / 1000), 2e-15);
  }
}

TEST(Layers, PoolingTakesTheMaximumOrTheMean) {
  const std::vector<float> images = {-4, -1, -2, -5, 1, 2, 3, 6};
  const sc_layer maximum = pool(SC_LAYER_MAX_POOL, 2);
  const std::pair<std::vector<sc_layer>, std::vector<float>> cases[] = {
      {{maximum}, {-1, 6}},
      {{layer(SC_LAYER_RELU), maximum}, {0, 6}},
      {{pool(SC_LAYER_MAX_POOL, 3, 2, 1)}, {-1, 6}},
      {{pool(SC_LAYER_AVERAGE_POOL, 2)}, {-3, 3}},
      {{pool(SC_LAYER_AVERAGE_POOL, 4, 4, 1)}, {-0.75, 0.75}},
      {{layer(SC_LAYER_GLOBAL_AVERAGE_POOL)}, {-3, 3}}};
  for (const auto& [layers, expected] : cases) {
    TestNet<float> t(inference(layers, {2, 2, 2}, 1));
    run_on(t, images);
    EXPECT_EQ(t.logits, expected);
  }
}

TEST(Layers, TheFirstMaximumWinsATie) {
  // The convolution sees only channel 0, a tie; its gradient reads channel 1 where the winner is.
  TestNet<double> t(
      {{flagged(SC_LAYER_NO_BIAS, conv(2, 1)), pool(SC_LAYER_MAX_POOL, 2)}, {2, 2, 2}, 1});
  t.weights = {1, 0, 1, 0};
  std::copy_n(std::array{0, 7, 7, 7, 10, 20, 30, 40}.begin(), 8, t.images.begin());
  t.labels[0] = 1;
  ASSERT_EQ(t.differentiate(), SC_OK);
  EXPECT_NEAR(t.gradient[1], 0.5 * 20, 1e-12);
}

TEST(Layers, StandardizingGivesZeroMeanAndUnitDeviationOrZeros) {
  Spec s = inference({dropout(0)}, {4, 1, 1}, 3);
  s.flags = SC_NET_STANDARDIZE;
  TestNet<float> t(s);
  const std::uint8_t bytes[] = {0, 200, 200, 0, 77, 77, 77, 77, 0, 0, 0, 0};
  t.batch.images = bytes;
  t.batch.pixels = SC_PIXELS_BYTES;
  run_on(t, {});
  const float expected[] = {-1, 1, 1, -1, 0, 0, 0, 0, 0, 0, 0, 0};
  for (int i = 0; i < 12; ++i) EXPECT_FLOAT_EQ(t.logits[i], expected[i]);
}

TEST(Layers, DropoutKeepsItsShareAndFollowsTheSeedAndStep) {
  TestNet<float> t({{linear(1000), dropout(0.25)}, {1, 1, 1}, 40});
  std::fill(t.weights.begin(), t.weights.end(), 0);
  std::fill(t.weights.begin() + 1000, t.weights.end(), 3);
  const auto outputs = [&](std::uint64_t seed, std::int64_t step) {
    t.batch.seed = seed;
    t.batch.step = step;
    EXPECT_EQ(t.differentiate(), SC_OK);
    return t.logits;
  };
  const std::vector<float> first = outputs(1, 0);
  const auto dropped = std::count(first.begin(), first.end(), 0.0F);
  EXPECT_NEAR(dropped, 10000, 400);
  EXPECT_EQ(dropped + std::count(first.begin(), first.end(), 4.0F), 40000);
  EXPECT_EQ(outputs(1, 0), first);
  // Independent masks differ at 3/8 of their places, and keep 3/4.
  EXPECT_NEAR(relative_error(outputs(1, 1), first), std::sqrt(0.5), 0.02);
  EXPECT_NEAR(relative_error(outputs(2, 0), first), std::sqrt(0.5), 0.02);
  ASSERT_EQ(t.predict(), SC_OK);
  EXPECT_EQ(std::count(t.logits.begin(), t.logits.end(), 3.0F), 40000);
}

TEST(Layers, BatchNormUsesTheBatchInTrainingAndItsStateAfterwards) {
  TestNet<double> t({{layer(SC_LAYER_BATCH_NORM)}, {1, 1, 1}, 2});
  t.weights = {3, 1, 0, 1};
  t.images[0] = 1e6 - 2;
  t.images[1] = 1e6 + 2;
  sc_optimizer frozen = SC_OPTIMIZER_INIT;
  frozen.learning_rate = 0;
  ASSERT_EQ(t.train(frozen), SC_OK);
  EXPECT_NEAR(t.logits[1], 3 * 2 / std::sqrt(4 + 1e-5) + 1, 1e-12);
  EXPECT_NEAR(t.weights[2], 1e5, 1e-9);
  EXPECT_NEAR(t.weights[3], 0.9 + 0.1 * 8, 1e-12);
  ASSERT_EQ(t.predict(), SC_OK);
  EXPECT_NEAR(t.logits[1], 3 * (9e5 + 2) / std::sqrt(1.7 + 1e-5) + 1, 1e-8);
}

TEST(Layers, BatchNormOfOneValueTrainsOnItsRunningStatistics) {
  const auto gradient_with = [](std::uint32_t flags) {
    Spec spec{{linear(5), flagged(flags, layer(SC_LAYER_BATCH_NORM)), linear(3)}};
    spec.batch = 1;
    TestNet<double> t(spec);
    EXPECT_EQ(t.differentiate(), SC_OK);
    return t.gradient;
  };
  EXPECT_EQ(gradient_with(0), gradient_with(SC_LAYER_FIXED_STATISTICS));
  EXPECT_NE(gradient_with(0).front(), 0);
}

TEST(Layers, UnconnectedKernelsStayZero) {
  static constexpr std::uint8_t kTable[] = {1, 0, 0, 1};
  sc_layer partial = conv(2, 3);
  partial.connections = kTable;
  partial.connections_bytes = sizeof kTable;
  for (const std::int32_t schedule : {SC_SCHEDULE_SHARDS, SC_SCHEDULE_LAYERS}) {
    TestNet<float> t({{partial, linear(3)}, {2, 8, 6}, 40, schedule});
    sc_net_randomize(t.net, 1, t.weights.data(), nullptr);
    ASSERT_EQ(t.train(SC_OPTIMIZER_INIT), SC_OK);
    for (int i = 0; i < 36; ++i) EXPECT_EQ(t.weights[i] != 0, kTable[i / 9] == 1) << i;
  }
}

TEST(Layers, AStraightThroughReluPassesEveryGradient) {
  for (const std::uint32_t flags : {0U, std::uint32_t{SC_LAYER_STRAIGHT_THROUGH}}) {
    TestNet<double> t({{linear(2), flagged(flags, layer(SC_LAYER_RELU))}, {1, 1, 1}, 1});
    t.weights = {0, 0, -1, -2};
    t.labels[0] = 0;
    ASSERT_EQ(t.differentiate(), SC_OK);
    EXPECT_EQ(t.gradient[2], flags != 0 ? -0.5 : 0);
  }
}

}  // namespace
}  // namespace specconv::test

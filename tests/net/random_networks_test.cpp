// Whatever fuses with whatever, a plan fits in sc_net_bytes() and its gradient is right.
#include <numeric>

#include "support.hpp"

namespace specconv::test {
namespace {

TEST(RandomNetworks, GradientsMatchFiniteDifferences) {
  std::mt19937 random(1);
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    Spec spec = random_spec(random);
    spec.schedule =
        static_cast<std::int32_t>(random() % 2 == 0 ? SC_SCHEDULE_AUTO : SC_SCHEDULE_LAYERS);
    spec.threads = std::array{1, 2, 3, 64}[random() % 4];
    TestNet<double> t(spec);
    ASSERT_EQ(t.planned, SC_OK) << t.message();
    t.batch.count -= random() % 2 == 0 ? 0 : 5;
    ASSERT_EQ(t.differentiate(), SC_OK) << t.message();

    const std::vector<double> weights = t.weights;
    std::vector<double> direction(t.gradient.size());
    for (double& part : direction) part = std::uniform_real_distribution(-1.0, 1.0)(random);
    const double slope =
        std::inner_product(direction.begin(), direction.end(), t.gradient.begin(), 0.0);
    const auto loss_at = [&](double distance) {
      for (std::size_t i = 0; i < direction.size(); ++i)
        t.weights[i] = weights[i] + distance * direction[i];
      EXPECT_EQ(t.differentiate(), SC_OK);
      return t.result.loss;
    };
    constexpr double kStep = 1e-8;  // too short to cross a ReLU's corner
    EXPECT_NEAR(slope, (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep),
                1e-6 * (1 + std::abs(slope)));
  }
}

// The bound is a sum over layers, so a long run of one kind shows if that kind's term is too small.
TEST(RandomNetworks, LongRunsOfOneKindFitInTheirBytes) {
  for (const sc_layer& repeated : layers_that_keep_their_shape()) {
    const TestNet<float> t(long_run_of(repeated));
    EXPECT_EQ(t.planned, SC_OK) << repeated.kind << ": " << t.message();
  }
}

TEST(RandomNetworks, ManyNormalizationsOfAGrowingConcatenationFitInTheirBytes) {
  std::vector<std::string> names(101);
  Spec spec;
  for (std::size_t i = 0; i < names.size(); ++i) {
    names[i] = "joined" + std::to_string(i);
    sc_layer joined = i == 0 ? conv(2, 1) : add(names[i - 1].c_str(), nullptr);
    if (i > 0) joined.kind = SC_LAYER_CONCAT;
    spec.layers.insert(spec.layers.end(),
                       {named(names[i].c_str(), joined), layer(SC_LAYER_BATCH_NORM),
                        layer(SC_LAYER_RELU), conv(2, 1)});
  }
  spec.layers.push_back(linear(3));
  const TestNet<float> t(spec);
  EXPECT_EQ(t.planned, SC_OK) << t.message();
}

}  // namespace
}  // namespace specconv::test

// What the oblivious mode computes. tests/freestanding checks that it is oblivious.
#include <limits>

#include "support.hpp"

namespace specconv::test {
namespace {

Spec oblivious(Spec spec) {
  spec.option_flags = SC_NET_OBLIVIOUS;
  return spec;
}

Spec normalized_network() {
  return {{conv(5, 3, 1, 2), layer(SC_LAYER_BATCH_NORM), layer(SC_LAYER_RELU), linear(3)}};
}

TEST(Oblivious, GivesTheOrdinaryBitsEvenWhereWindowsAreZero) {
  for (Spec spec : {Spec{lenet5(), {1, 28, 28}}, normalized_network()}) {
    for (spec.algorithm = 0; sc_algorithm_name(spec.algorithm) != nullptr; ++spec.algorithm) {
      TestNet<float> ordinary(spec);
      TestNet<float> hidden(oblivious(spec));
      for (TestNet<float>* t : {&ordinary, &hidden}) {
        for (std::size_t i = 0; i < t->images.size(); ++i) t->images[i] *= i % 400 < 150 ? 1 : 0;
        ASSERT_EQ(t->train(SC_OPTIMIZER_INIT), SC_OK);
      }
      EXPECT_EQ(hidden.weights, ordinary.weights) << sc_algorithm_name(spec.algorithm);
      EXPECT_EQ(hidden.result.loss, ordinary.result.loss);
    }
  }
}

TEST(Oblivious, PassesOverAnImageWhoseLabelIsNoClass) {
  const Spec spec{{conv(3, 3), linear(4)}};
  TestNet<double> shorter(spec);
  --shorter.batch.count;
  ASSERT_EQ(shorter.differentiate(), SC_OK);
  const double share = static_cast<double>(shorter.batch.count) / static_cast<double>(spec.batch);
  for (double& value : shorter.gradient) value *= share;
  for (const std::int32_t label : {-1, 4, std::numeric_limits<std::int32_t>::max()}) {
    TestNet<double> t(oblivious(spec));
    t.labels.back() = label;
    ASSERT_EQ(t.differentiate(), SC_OK);
    EXPECT_LT(relative_error(t.gradient, shorter.gradient), 1e-14) << label;
    EXPECT_NEAR(t.result.loss, shorter.result.loss * share, 1e-14);
    EXPECT_EQ(t.result.correct, shorter.result.correct);
    EXPECT_EQ(t.result.bad_labels, 1);
    t.labels.back() = 3;
    ASSERT_EQ(t.differentiate(), SC_OK);
    EXPECT_EQ(t.result.bad_labels, 0);
  }
}

TEST(Oblivious, AStepThatIsNotFiniteChangesNothingAndSucceeds) {
  for (const sc_isa isa : supported_isas()) {
    for (const std::int64_t kind : {SC_OPTIMIZER_SGD, SC_OPTIMIZER_ADAMW}) {
      Spec spec = oblivious(normalized_network());
      spec.isa = isa;
      TestNet<float> t(spec);
      sc_optimizer optimizer = SC_OPTIMIZER_INIT;
      optimizer.kind = kind;
      ASSERT_EQ(t.train(optimizer), SC_OK);
      EXPECT_EQ(t.result.skipped, 0);
      const std::vector<float> weights = t.weights;
      const std::vector<float> moments = t.moments;
      t.images[7] = std::numeric_limits<float>::infinity();
      EXPECT_EQ(t.train(optimizer), SC_OK);
      EXPECT_FALSE(std::isfinite(t.result.loss));
      EXPECT_EQ(t.result.skipped, 1);
      EXPECT_EQ(t.weights, weights);
      EXPECT_EQ(t.moments, moments);
    }
  }
}

TEST(Oblivious, AnUnknownFlagIsRefused) {
  Spec spec{{linear(2)}};
  spec.option_flags = SC_NET_STANDARDIZE;
  const TestNet<float> t(spec);
  EXPECT_EQ(t.planned, SC_INVALID_ARGUMENT);
  EXPECT_EQ(t.message(), "unknown option flags 1");
}

}  // namespace
}  // namespace specconv::test

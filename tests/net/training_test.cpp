// Optimisers, schedules, and the promises about a training step.
#include <algorithm>
#include <limits>

#include "support.hpp"

namespace specconv::test {
namespace {

Spec residual_network() {
  return {{named("a", conv(5, 3, 1)), conv(5, 3, 1), named("b", layer(SC_LAYER_BATCH_NORM)),
           add("a", "b"), layer(SC_LAYER_RELU), dropout(0.1), linear(3)}};
}

Spec standard_lenet5(std::int64_t batch) {
  Spec s{lenet5(), {1, 28, 28}, batch};
  s.flags = SC_NET_STANDARDIZE;
  return s;
}

TEST(Training, OptimizersFollowTheirFormulas) {
  for (const std::int64_t kind : {SC_OPTIMIZER_SGD, SC_OPTIMIZER_ADAMW}) {
    const sc_optimizer optimizer = {sizeof optimizer, kind, 0.01, 0.1, 0.8, 0.9, 1e-3, nullptr};
    TestNet<double> t({{conv(3, 3), linear(5)}});
    std::vector<double> expected = t.weights;
    std::vector<double> first(expected.size());
    std::vector<double> second(expected.size());
    for (int step = 1; step <= 4; ++step, ++t.batch.step) {
      ASSERT_EQ(t.differentiate(), SC_OK);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        const double g = t.gradient[i];
        if (kind == SC_OPTIMIZER_SGD) {
          first[i] = 0.8 * first[i] + g + 0.1 * expected[i];
          expected[i] -= 0.01 * first[i];
        } else {
          first[i] = 0.8 * first[i] + 0.2 * g;
          second[i] = 0.9 * second[i] + 0.1 * g * g;
          const double size = std::sqrt(second[i] / (1 - std::pow(0.9, step))) + 1e-3;
          expected[i] -= 0.01 * (0.1 * expected[i] + first[i] / (1 - std::pow(0.8, step)) / size);
        }
      }
      ASSERT_EQ(t.train(optimizer), SC_OK);
      EXPECT_LT(relative_error(t.weights, expected), 1e-14) << "kind " << kind << ", step " << step;
    }
  }
}

TEST(Training, FrozenLayersKeepTheirWeightsAndStatistics) {
  for (Spec s : {residual_network(), standard_lenet5(19)}) {
    s.frozen_layers = std::ssize(s.layers) - 1;
    TestNet<float> t(s);
    const std::vector<float> before = t.weights;
    ASSERT_EQ(t.train(SC_OPTIMIZER_INIT), SC_OK) << t.message();
    for (int index = 0; index < t.info.tensor_count; ++index) {
      sc_tensor_info tensor = SC_TENSOR_INFO_INIT;
      sc_net_describe_tensor(t.net, index, &tensor, nullptr);
      EXPECT_EQ(std::equal(&before[tensor.offset], &before[tensor.offset] + tensor.count,
                           &t.weights[tensor.offset]),
                tensor.layer < s.frozen_layers)
          << tensor.role << " of layer " << tensor.layer;
    }
    ++s.frozen_layers;
    EXPECT_EQ(TestNet<float>(s).planned, SC_INVALID_ARGUMENT);
  }
}

TEST(Training, OneCycleRisesForThirtyPercentAndThenFalls) {
  EXPECT_NEAR(sc_one_cycle(0, 1000), 1.0 / 25, 1e-15);
  EXPECT_NEAR(sc_one_cycle(299, 1000), 1, 1e-15);
  EXPECT_NEAR(sc_one_cycle(649, 1000), 0.5 + 2e-6, 1e-15);
  EXPECT_NEAR(sc_one_cycle(999, 1000), 4e-6, 1e-15);
  for (int steps = 1; steps < 12; ++steps) {
    for (int step = 0; step < steps; ++step) {
      EXPECT_GT(sc_one_cycle(step, steps), 0);
      EXPECT_LE(sc_one_cycle(step, steps), 1);
    }
  }
}

TEST(Training, ShufflingIsAFairPermutationOfSeedAndEpoch) {
  const auto order = [](std::uint32_t count, std::uint64_t seed, std::uint64_t epoch) {
    std::vector<std::uint32_t> made(count);
    sc_shuffle(made.data(), count, seed, epoch);
    return made;
  };
  std::vector<std::uint32_t> sorted = order(100, 1, 0);
  EXPECT_EQ(sorted, order(100, 1, 0));
  EXPECT_NE(sorted, order(100, 2, 0));
  std::sort(sorted.begin(), sorted.end());
  for (std::uint32_t i = 0; i < 100; ++i) EXPECT_EQ(sorted[i], i);
  int times_first[4] = {};
  for (int epoch = 0; epoch < 4000; ++epoch) ++times_first[order(4, 1, epoch)[0]];
  for (const int times : times_first) EXPECT_NEAR(times, 1000, 120);
}

TEST(Training, LearnsABatchByHeart) {
  for (const Spec& s : {standard_lenet5(20), residual_network()}) {
    TestNet<float> t(s);
    sc_optimizer optimizer = SC_OPTIMIZER_INIT;
    optimizer.learning_rate = 0.005;
    for (; t.batch.step < 40; ++t.batch.step) ASSERT_EQ(t.train(optimizer), SC_OK);
    ASSERT_EQ(t.predict(), SC_OK);
    EXPECT_EQ(t.result.correct, s.batch);
  }
}

TEST(Training, GivesTheSameBitsInWhateverOrderTasksRun) {
  for (Spec s : {standard_lenet5(70), residual_network()}) {
    s.threads = 3;
    TestNet<float> threaded(s);
    TestNet<float> reversed(s);
    reversed.context.parallel_for = [](void*, std::int32_t count, sc_task task, void* argument) {
      while (count > 0) task(argument, --count);
    };
    for (TestNet<float>* t : {&threaded, &reversed}) {
      for (; t->batch.step < 3; ++t->batch.step) ASSERT_EQ(t->train(SC_OPTIMIZER_INIT), SC_OK);
    }
    EXPECT_EQ(threaded.weights, reversed.weights);
  }
}

TEST(Training, BlankImagesTrainLikeAnyOther) {
  for (const float shade : {0.0F, 0.3F}) {
    TestNet<float> t(standard_lenet5(3));
    std::fill(t.images.begin(), t.images.end(), shade);
    ASSERT_EQ(t.train(SC_OPTIMIZER_INIT), SC_OK);
    const double before = t.result.loss;
    ASSERT_EQ(t.predict(), SC_OK);
    EXPECT_LT(t.result.loss, before);
  }
}

TEST(Training, AnEmptyBatchChangesNothing) {
  TestNet<float> t(residual_network());
  const std::vector<float> before = t.weights;
  t.batch = SC_BATCH_INIT;
  EXPECT_EQ(t.train(SC_OPTIMIZER_INIT), SC_OK);
  EXPECT_EQ(t.weights, before);
}

TEST(Training, AStepThatMeetsNanOrInfChangesNothing) {
  for (const Spec& s : {standard_lenet5(20), residual_network()}) {
    for (const float bad : {std::nanf(""), std::numeric_limits<float>::infinity()}) {
      TestNet<float> t(s);
      const std::vector<float> before = t.weights;
      t.images.back() = bad;
      EXPECT_EQ(t.train(SC_OPTIMIZER_INIT), SC_NOT_FINITE);
      EXPECT_EQ(t.weights, before);
      EXPECT_EQ(t.moments, std::vector<float>(t.moments.size()));
    }
  }
}

TEST(Training, AnInferencePlanReusesItsBuffers) {
  const auto workspace_bytes = [](std::size_t depth) {
    Spec s{std::vector(depth, layer(SC_LAYER_TANH))};
    s.layers.push_back(linear(2));
    s.mode = SC_NET_INFERENCE;
    return TestNet<float>(s).info.workspace_bytes;
  };
  EXPECT_EQ(workspace_bytes(100), workspace_bytes(2));
}

TEST(Training, AProfileTimesEachLayerThatRuns) {
  TestNet<float> t(standard_lenet5(1));
  std::vector<double> times(9);
  t.result.layer_times = times.data();
  t.result.clock = [] {
    static double ticks = 0;
    return ++ticks;
  };
  ASSERT_EQ(t.differentiate(), SC_OK);
  for (std::int32_t number = 0; number < 9; ++number) {
    sc_layer_info layer = SC_LAYER_INFO_INIT;
    ASSERT_EQ(sc_net_describe_layer(t.net, number, &layer, nullptr), SC_OK);
    EXPECT_EQ(times[number] == 0, layer.fused != 0) << number;
  }
  for (const int with_kernels : {0, 3, 6, 8}) EXPECT_GE(times[with_kernels], 2);  // both passes
}

}  // namespace
}  // namespace specconv::test

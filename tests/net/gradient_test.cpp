// Each layer's gradient against finite differences, and then every other way of computing it.
#include <algorithm>
#include <ostream>

#include "support.hpp"

namespace specconv::test {
namespace {

struct Case {
  const char* name;
  std::vector<sc_layer> middle;  // between a convolution named "stem" and a linear layer
  std::int32_t loss = SC_LOSS_CROSS_ENTROPY;
};

std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.name; }

std::vector<Case> cases() {
  const sc_layer relu = layer(SC_LAYER_RELU);
  const sc_layer norm = layer(SC_LAYER_BATCH_NORM);
  const sc_layer same = flagged(SC_LAYER_NO_BIAS, conv(3, 3, 1));
  sc_layer spread = conv(6, 2, 1, 2);
  spread.dilation[0] = 2;
  spread.groups = 3;
  sc_layer covering = conv(5, 8);
  covering.kernel[1] = 6;
  sc_layer lopsided = conv(4, 3, 0, 2), ceiling = pool(SC_LAYER_MAX_POOL, 3, 2);
  lopsided.extra_padding[0] = lopsided.extra_padding[1] = ceiling.extra_padding[1] = 1;
  const auto of_two = [](sc_layer_kind kind, const char* first, const char* second) {
    sc_layer made = add(first, second);
    made.kind = kind;
    return made;
  };
  return {
      {"ExtraPadding", {lopsided, ceiling}},
      {"Curves",
       {layer(SC_LAYER_SILU), layer(SC_LAYER_HARD_SWISH), layer(SC_LAYER_GELU),
        layer(SC_LAYER_RELU6)}},
      {"SqueezeAndExcitation",
       {layer(SC_LAYER_GLOBAL_AVERAGE_POOL), conv(3, 1), layer(SC_LAYER_HARD_SIGMOID, "a"),
        of_two(SC_LAYER_MULTIPLY, "stem", "a")}},
      {"Square", {of_two(SC_LAYER_MULTIPLY, "stem", "stem")}},
      {"Concat",
       {named("a", conv(2, 1)), named("b", of_two(SC_LAYER_CONCAT, "stem", "a")),
        of_two(SC_LAYER_CONCAT, "b", "a")}},
      {"LayerNorm", {conv(19, 1), layer(SC_LAYER_LAYER_NORM)}},
      {"BatchNormWithFixedStatistics", {flagged(SC_LAYER_FIXED_STATISTICS, norm), relu}},
      {"Conv", {conv(4, 3)}},
      {"ConvWithStrideDilationAndGroups", {spread}},
      {"ConvOverItsWholeInput", {covering}},
      {"Linear", {linear(37), flagged(SC_LAYER_NO_BIAS, linear(70))}},
      {"Relu", {relu}},
      {"Tanh", {layer(SC_LAYER_TANH)}},
      {"MaxPool", {pool(SC_LAYER_MAX_POOL, 2)}},
      {"MaxPoolAfterRelu", {relu, pool(SC_LAYER_MAX_POOL, 2)}},
      {"MaxPoolOverlapping", {pool(SC_LAYER_MAX_POOL, 3, 2, 1)}},
      {"MaxPoolWithRemainder", {conv(17, 2), relu, pool(SC_LAYER_MAX_POOL, 2)}},
      {"AveragePool", {pool(SC_LAYER_AVERAGE_POOL, 2)}},
      {"AveragePoolOverlapping", {pool(SC_LAYER_AVERAGE_POOL, 3, 2, 1)}},
      {"GlobalAveragePool", {layer(SC_LAYER_GLOBAL_AVERAGE_POOL)}},
      {"Dropout", {dropout(0.3)}},
      {"Add", {named("a", same), named("b", relu), named("c", add("b", "stem")), add("c", "stem")}},
      {"AddToItself", {add("stem", "stem")}},
      {"BatchNorm", {norm}},
      {"BatchNormRelu", {conv(19, 3), norm, relu}},
      {"BatchNormOfVectors", {linear(5), norm}},
      {"BatchNormReadTwice", {named("a", norm), named("b", relu), add("a", "b")}},
      {"ResidualBlocks",
       {norm, named("a", relu), same, named("b", norm), add("b", "a"), named("c", relu), same,
        named("d", norm), named("e", same, "c"), named("f", norm), add("d", "f"), relu}},
      {"ResidualFromTheInput", {conv(2, 1), named("a", norm), add("input", "a"), relu}},
      {"SquaredLoss", {}, SC_LOSS_SQUARED},
  };
}

class EveryLayer : public testing::TestWithParam<Case> {
 protected:
  static Spec spec() {
    Spec made{GetParam().middle};
    made.layers.insert(made.layers.begin(), named("stem", conv(3, 3, 1)));
    made.layers.push_back(linear(4));
    made.loss = GetParam().loss;
    return made;
  }

  static std::vector<std::int32_t> schedules() {
    const auto is_norm = [](const sc_layer& l) { return l.kind == SC_LAYER_BATCH_NORM; };
    if (std::any_of(GetParam().middle.begin(), GetParam().middle.end(), is_norm)) {
      return {SC_SCHEDULE_LAYERS};
    }
    return {SC_SCHEDULE_SHARDS, SC_SCHEDULE_LAYERS};
  }
};

TEST_P(EveryLayer, GradientMatchesFiniteDifferences) {
  for (const std::int32_t schedule : schedules()) {
    Spec s = spec();
    s.schedule = schedule;
    s.threads = 1;
    TestNet<double> t(s);
    ASSERT_EQ(t.differentiate(), SC_OK) << t.message();
    const std::vector<double> gradient = t.gradient;
    for (int index = 0; index < t.info.tensor_count; ++index) {
      sc_tensor_info tensor = SC_TENSOR_INFO_INIT;
      sc_net_describe_tensor(t.net, index, &tensor, nullptr);
      const std::int64_t end = std::min(tensor.offset + tensor.count, t.info.parameter_count);
      for (std::int64_t i = end - 1; i >= tensor.offset; i -= 1 + tensor.count / 12) {
        constexpr double kStep = 1e-6;
        const double weight = t.weights[i];
        const auto loss_at = [&](double value) {
          t.weights[i] = value;
          t.differentiate();
          t.weights[i] = weight;
          return t.result.loss;
        };
        const double slope = (loss_at(weight + kStep) - loss_at(weight - kStep)) / (2 * kStep);
        ASSERT_NEAR(gradient[i], slope, 1e-8)
            << "schedule " << schedule << ", " << tensor.role << " " << i - tensor.offset
            << " of layer " << tensor.layer;
      }
    }
  }
}

template <class T>
void expect_agreement(Spec s, double bound) {
  TestNet<double> reference({s.layers, s.input, s.batch, SC_SCHEDULE_LAYERS, SC_NET_TRAINING,
                             s.loss, 0, SC_ALGORITHM_DIRECT, supported_isas()[0], 1});
  ASSERT_EQ(reference.differentiate(), SC_OK);
  // A plan for a larger batch, so that some of its samples are absent.
  const std::int64_t count = s.batch;
  s.batch += 14;
  TestNet<T> t(s);
  t.batch.count = count;
  std::copy(reference.labels.begin(), reference.labels.end(), t.labels.begin());
  t.logits.resize(reference.logits.size());
  ASSERT_EQ(t.differentiate(), SC_OK);
  EXPECT_LT(relative_error(t.gradient, reference.gradient), bound);
  EXPECT_NEAR(t.result.loss, reference.result.loss, bound);

  s.mode = SC_NET_INFERENCE;
  s.batch = 5;  // so that the images go through in several pieces
  TestNet<T> small(s);
  small.batch = t.batch;
  ASSERT_EQ(reference.predict(), SC_OK);
  ASSERT_EQ(small.predict(), SC_OK);
  EXPECT_LT(relative_error(t.logits, reference.logits), bound);
  EXPECT_EQ(small.result.correct, reference.result.correct);
}

TEST_P(EveryLayer, SchedulesTypesThreadsAndInstructionSetsAgree) {
  Spec s = spec();
  s.algorithm = SC_ALGORITHM_DIRECT;
  for (const std::int32_t schedule : schedules()) {
    for (const sc_isa isa : supported_isas()) {
      SCOPED_TRACE(testing::Message() << "schedule " << schedule << ", " << sc_isa_name(isa));
      s.schedule = schedule;
      s.isa = isa;
      s.threads = 3;
      expect_agreement<double>(s, 1e-12);
      s.threads = 1;
      expect_agreement<float>(s, 1e-5);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Gradients, EveryLayer, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

TEST(Gradients, AnyNumberOfThreadsGivesLeNetsAtAnyBatch) {
  for (const std::int64_t batch : {1, 5, 37, 130}) {
    Spec s{lenet5(), {1, 28, 28}, batch};
    s.threads = 1;
    TestNet<double> reference(s);
    ASSERT_EQ(reference.differentiate(), SC_OK);
    for (const std::int32_t schedule : {SC_SCHEDULE_AUTO, SC_SCHEDULE_SHARDS, SC_SCHEDULE_LAYERS}) {
      for (const int threads : {3, 16, 64}) {
        SCOPED_TRACE(testing::Message() << batch << " on " << threads << ", schedule " << schedule);
        s.schedule = schedule;
        s.threads = threads;
        TestNet<double> t(s);
        ASSERT_EQ(t.differentiate(), SC_OK);
        EXPECT_LT(relative_error(t.gradient, reference.gradient), 1e-11);
        EXPECT_LT(relative_error(t.logits, reference.logits), 1e-11);
      }
    }
  }
}

TEST(Gradients, EveryAlgorithmGivesLeNetsGradient) {
  Spec s{lenet5(), {1, 28, 28}};
  s.flags = SC_NET_STANDARDIZE;
  s.algorithm = SC_ALGORITHM_DIRECT;
  TestNet<double> reference(s);
  ASSERT_EQ(reference.differentiate(), SC_OK);
  for (const sc_algorithm algorithm : {SC_ALGORITHM_FFT, SC_ALGORITHM_PHASOR}) {
    s.algorithm = algorithm;
    TestNet<double> t(s);
    ASSERT_EQ(t.differentiate(), SC_OK);
    EXPECT_LT(relative_error(t.gradient, reference.gradient), 1e-11);
    sc_layer_info second = SC_LAYER_INFO_INIT;
    sc_net_describe_layer(t.net, 3, &second, nullptr);
    for (const sc_algorithm used : second.algorithms) EXPECT_EQ(used, algorithm);
  }
}

}  // namespace
}  // namespace specconv::test

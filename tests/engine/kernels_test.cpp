// The strided kernels of each instruction set, against float64.
#include <cmath>
#include <limits>
#include <map>

#include "network.hpp"

namespace specconv::test {
namespace {

class StridedKernels : public testing::TestWithParam<sc_isa> {
 protected:
  static Floats run(const char* op, const Sizes& shape, const Floats& x,
                    const std::vector<host::OwnedGraph::Attribute>& attributes = {}) {
    Network network(shape);
    network.graph.add_node(op, "", {"x"}, {"y"}, attributes);
    return network.run(x, GetParam());
  }
};

Floats numbers_of_every_size() {
  using Limits = std::numeric_limits<float>;
  Floats all = {Limits::quiet_NaN(), 0, 1, 2, 3, Limits::infinity(), Limits::max(),
                Limits::denorm_min()};
  for (int step = -400; step <= 400; ++step)
    all.push_back(std::pow(1.03F, static_cast<float>(step)));
  for (const float positive : Floats(all)) all.push_back(-positive);
  return all;
}

void expect_close(float found, double exact, double relative, double absolute) {
  if (std::isnan(exact)) {
    EXPECT_TRUE(std::isnan(found));
  } else if (std::isinf(static_cast<float>(exact))) {
    EXPECT_EQ(found, static_cast<float>(exact));
  } else {
    EXPECT_NEAR(found, exact, relative * std::abs(exact) + absolute);
  }
}

TEST_P(StridedKernels, FunctionsHoldOverTheWholeRange) {
  const std::map<std::string, double (*)(double)> functions = {
      {"Ceil", std::ceil},
      {"Cos", std::cos},
      {"Elu", [](double x) { return x < 0 ? std::expm1(x) : x; }},
      {"Erf", std::erf},
      {"Exp", std::exp},
      {"Floor", std::floor},
      {"Gelu", [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }},
      {"Log", std::log},
      {"Relu", [](double x) { return x < 0 ? 0 : x; }},
      {"Round", std::nearbyint},
      {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"Sin", std::sin},
      {"Softplus", [](double x) { return x > 50 ? x : std::log1p(std::exp(x)); }},
      {"Sqrt", std::sqrt},
      {"Tanh", std::tanh}};
  const Floats x = numbers_of_every_size();
  for (const auto& [op, exact] : functions) {
    const Floats y = run(op.c_str(), {std::ssize(x)}, x);
    for (std::size_t i = 0; i < x.size(); ++i) {
      SCOPED_TRACE(op + " of " + std::to_string(x[i]));
      expect_close(y[i], exact(x[i]), 1e-6, op == "Gelu" ? 3e-7 : 1e-37);
    }
  }
}

TEST_P(StridedKernels, TheTanhFormOfGeluHoldsOverTheWholeRange) {
  const Floats x = numbers_of_every_size();
  const Floats y = run("Gelu", {std::ssize(x)}, x, {{"approximate", "tanh"}});
  for (std::size_t i = 0; i < x.size(); ++i) {
    SCOPED_TRACE(x[i]);
    const double v = x[i], inner = std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v);
    expect_close(y[i], v * ((1 + std::tanh(inner)) / 2), 1e-6, 3e-7);
  }
}

TEST_P(StridedKernels, PowersFollowTheCLibrary) {
  const Floats x = numbers_of_every_size();
  for (const float exponent : {0.0F, 3.0F, 5.0F, -2.0F, 0.75F}) {
    Network network({std::ssize(x)});
    network.add_constant("n", {}, {exponent});
    network.graph.add_node("Pow", "", {"x", "n"}, {"y"});
    const Floats y = network.run(x, GetParam());
    for (std::size_t i = 0; i < x.size(); ++i) {
      SCOPED_TRACE(std::to_string(x[i]) + " to the " + std::to_string(exponent));
      expect_close(y[i], std::pow(double{x[i]}, exponent), 1e-5, 1e-37);
    }
  }
}

const Sizes kMatrices[] = {{1, 1}, {3, 70}, {70, 3}, {16, 16}, {131, 77}};

TEST_P(StridedKernels, TransposesMoveEveryElement) {
  for (const Sizes& shape : kMatrices) {
    const Floats x = random_floats(shape), y = run("Transpose", shape, x);
    for (std::int64_t i = 0; i < std::ssize(x); ++i) {
      ASSERT_EQ(y[i % shape[1] * shape[0] + i / shape[1]], x[i]);
    }
  }
}

TEST_P(StridedKernels, ReductionsTakeEitherAxis) {
  for (const Sizes& shape : kMatrices) {
    const Floats x = random_floats(shape);
    for (const int axis : {0, 1}) {
      const Floats sums = run("ReduceSum", shape, x, {{"axes", Sizes{axis}}});
      const Floats maxima = run("ReduceMax", shape, x, {{"axes", Sizes{axis}}});
      for (std::int64_t kept = 0; kept < shape[1 - axis]; ++kept) {
        double sum = 0, maximum = -1e9;
        for (std::int64_t i = 0; i < shape[axis]; ++i) {
          const double value = x[axis == 0 ? i * shape[1] + kept : kept * shape[1] + i];
          sum += value;
          maximum = std::max(maximum, value);
        }
        EXPECT_NEAR(sums[kept], sum, 1e-5);
        EXPECT_EQ(maxima[kept], maximum);
      }
    }
  }
}

TEST_P(StridedKernels, RowsAreNormalizedFarFromZeroToo) {
  for (const Sizes& shape : kMatrices) {
    Floats x = random_floats(shape);
    for (float& value : x) value += 100;
    Network network(shape);
    network.add_constant("scale", {}, {2});
    network.graph.add_node("LayerNormalization", "", {"x", "scale"}, {"y"});
    const Floats y = network.run(x, GetParam());
    const auto count = static_cast<double>(shape[1]);
    for (std::int64_t i = 0; i < std::ssize(x); ++i) {
      const std::span row(&x[i - i % shape[1]], shape[1]);
      const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
      double variance = 1e-5;
      for (const float value : row) variance += (value - mean) * (value - mean) / count;
      ASSERT_NEAR(y[i], 2 * (x[i] - mean) / std::sqrt(variance), 1e-4 / std::sqrt(variance));
    }
  }
}

TEST_P(StridedKernels, PoolingTakesAnyNumberOfChannels) {
  for (const Sizes& matrix : kMatrices) {
    const Sizes shape = {1, matrix[0], matrix[1] + 1};
    const Floats x = random_floats(shape);
    const Floats maxima = run("MaxPool", shape, x, {{"kernel_shape", Sizes{2}}});
    const Floats means = run("AveragePool", shape, x, {{"kernel_shape", Sizes{2}}});
    for (std::int64_t i = 0; i < std::ssize(means); ++i) {
      const float* const pair = &x[i + i / matrix[1]];
      ASSERT_EQ(maxima[i], std::max(pair[0], pair[1]));
      ASSERT_EQ(means[i], (pair[0] + pair[1]) / 2);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, StridedKernels, testing::ValuesIn(supported_isas()),
                         [](const auto& each) { return sc_isa_name(each.param); });

}  // namespace
}  // namespace specconv::test

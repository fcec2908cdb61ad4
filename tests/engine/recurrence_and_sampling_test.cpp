// LSTM, GRU and GridSample on each instruction set, against plain loops in float64.
#include <cmath>

#include "network.hpp"

namespace specconv::test {
namespace {

using Doubles = std::vector<double>;

constexpr long kSteps = 3, kSamples = 7, kUnits = 21;  // no vector or block divides them

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// A layer of one input feature, with its weights' rows side by side.
struct Layer {
  explicit Layer(const char* op)
      : rows((std::string(op) == "LSTM" ? 4 : 3) * kUnits),
        of_input(random_floats({rows})),
        of_state(random_floats({rows, kUnits})) {
    for (float& weight : of_state) weight /= 4;
    network.add_constant("w", {1, rows, 1}, of_input);
    network.add_constant("r", {1, rows, kUnits}, of_state);
    network.graph.add_node(op, "", {"x", "w", "r"}, {"y"});
  }

  double sum(long gate, long unit, double x, const Doubles& state) const {
    const long row = gate * kUnits + unit;
    return std::inner_product(state.begin(), state.end(), &of_state[row * kUnits],
                              x * of_input[row]);
  }

  // step(x, state, memory) updates the memory, and returns the next state.
  template <class Step>
  void expect_results(sc_isa isa, const Step& step) {
    const Floats x = random_floats({kSteps, kSamples}), y = network.run(x, isa);
    for (long sample = 0; sample < kSamples; ++sample) {
      Doubles state(kUnits), memory(kUnits);
      for (long at = sample; at < std::ssize(x); at += kSamples) {
        state = step(x[at], state, memory);
        for (long i = 0; i < kUnits; ++i) ASSERT_NEAR(y[at * kUnits + i], state[i], 2e-6);
      }
    }
  }

  long rows;
  Floats of_input, of_state;
  Network network{{kSteps, kSamples, 1}};
};

using EachSet = testing::TestWithParam<sc_isa>;

TEST_P(EachSet, LstmFollowsItsEquations) {
  Layer layer("LSTM");
  layer.expect_results(GetParam(), [&](double x, const Doubles& state, Doubles& memory) {
    Doubles next(kUnits);
    for (long i = 0; i < kUnits; ++i) {
      const auto sum = [&](long gate) { return layer.sum(gate, i, x, state); };
      memory[i] = sigmoid(sum(2)) * memory[i] + sigmoid(sum(0)) * std::tanh(sum(3));
      next[i] = sigmoid(sum(1)) * std::tanh(memory[i]);
    }
    return next;
  });
}

TEST_P(EachSet, GruFollowsItsEquations) {
  Layer layer("GRU");
  layer.expect_results(GetParam(), [&](double x, const Doubles& state, Doubles& reset) {
    Doubles next(kUnits);
    for (long i = 0; i < kUnits; ++i) reset[i] = sigmoid(layer.sum(1, i, x, state)) * state[i];
    for (long i = 0; i < kUnits; ++i) {
      const double kept = sigmoid(layer.sum(0, i, x, state));
      next[i] = (1 - kept) * std::tanh(layer.sum(2, i, x, reset)) + kept * state[i];
    }
    return next;
  });
}

TEST_P(EachSet, GridSampleWeighsEachPixelByItsNearness) {
  constexpr long kPixels = 5, kChannels = 19, kPoints = 37;
  Floats grid = random_floats({kPoints});
  grid[0] = 1e30F, grid[1] = -INFINITY;
  const Floats image = random_floats({kPixels, kChannels});
  for (const bool is_last : {false, true}) {
    Network network({1, kPoints, 1});
    network.add_constant(
        "stored", is_last ? Sizes{1, kPixels, kChannels} : Sizes{1, kChannels, kPixels}, image);
    network.graph.add_node("Transpose", "", {"stored"}, {"image"},
                           {{"perm", is_last ? Sizes{0, 2, 1} : Sizes{0, 1, 2}}});
    network.graph.add_node("GridSample", "", {"image", "x"}, {"y"});
    const Floats y = network.run(grid, GetParam());
    for (long at = 0; at < kChannels * kPoints; ++at) {
      const double place = ((grid[at % kPoints] + 1.0) * kPixels - 1) / 2;
      double sum = 0;
      for (long i = 0, channel = at / kPoints; i < kPixels; ++i) {
        sum += std::max(1 - std::abs(place - static_cast<double>(i)), 0.0) *
               image[is_last ? i * kChannels + channel : channel * kPixels + i];
      }
      ASSERT_NEAR(y[at], sum, 3e-6);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EachSet, testing::ValuesIn(supported_isas()),
                         [](const auto& each) { return sc_isa_name(each.param); });

TEST(ObliviousMode, RefusesRecurrenceAndSampling) {
  Layer lstm("LSTM"), gru("GRU");
  Network sampler({1, 1, 1});
  sampler.graph.add_node("GridSample", "", {"x", "x"}, {"y"});
  for (Network* network : {&lstm.network, &gru.network, &sampler}) {
    network->flags = SC_GRAPH_OBLIVIOUS;
    EXPECT_EQ(network->init(), SC_UNSUPPORTED);
    EXPECT_NE(std::string(network->error.message).find("oblivious mode"), std::string::npos);
  }
}

}  // namespace
}  // namespace specconv::test

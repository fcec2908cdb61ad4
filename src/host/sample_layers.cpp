#include "host/sample_layers.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <random>

namespace specconv::host {
namespace {

struct Shape {
  std::int64_t batch, inputs, outputs, side, taps;
  std::int64_t stride = 1;
  std::int64_t groups = 1;  // the channels above are those of one
  int rank = 2;

  bool is_worth_timing() const {
    const double pixels = static_cast<double>(batch * groups) * std::pow(side, rank);
    const double results = pixels / std::pow(stride, rank) * static_cast<double>(outputs);
    // No fast method pays for every tap of a large window.
    const double window = std::min(std::pow(taps, rank), 20.0);
    const double products = results * static_cast<double>(inputs) * window;
    const double weights = static_cast<double>(groups * inputs * outputs) * std::pow(taps, rank);
    const double elements = pixels * static_cast<double>(inputs) + results + 8 * weights;
    return products > 4e6 && products < 1.2e9 && elements < 1.4e7;
  }
};

class Draw {
 public:
  explicit Draw(unsigned seed) : random_(seed) {}

  bool one_in(unsigned count) { return random_() % count == 0; }
  std::int64_t pick(std::initializer_list<std::int64_t> all) {
    return all.begin()[random_() % all.size()];
  }
  // Uniform in the logarithm.
  std::int64_t between(double low, double high) {
    return std::llround(low * std::pow(high / low, static_cast<double>(random_() % 1000) / 999));
  }
  std::int64_t channels(double low, double high) {
    const std::int64_t count = between(low, high);
    const std::int64_t unit = one_in(8) ? 1 : pick({8, 16, 32});
    return count < unit ? count : count / unit * unit;
  }

  Shape shape(unsigned family) {
    const std::int64_t batch = one_in(4) ? 1 : between(2, 32);
    const std::int64_t stride = pick({1, 1, 2});
    const std::int64_t group = pick({4, 8, 16, 32});
    switch (family) {
      case 0:
        if (one_in(3))  // a head with few results
          return {batch, channels(64, 512), between(1, 2), between(28, 128), 1};
        [[fallthrough]];
      case 1:
        return {batch, channels(16, 2048), channels(16, 2048), between(7, 112), 1, stride};
      case 2:
      case 3:
        return {batch, channels(16, 512), channels(16, 512), between(7, 128), 3};
      case 4:
        return {batch, channels(16, 256), channels(16, 256), between(7, 112), pick({3, 3, 5}), 2};
      case 5:
        return {batch, channels(16, 192), channels(16, 192), between(12, 96), between(5, 11) | 1};
      case 6:
        return {batch, 1, 1, between(7, 128), pick({3, 3, 5, 7}), stride, channels(16, 1024)};
      case 7:
        return {batch, 1, 1, between(14, 256), between(5, 31) | 1, 1, channels(3, 512)};
      case 8:
        return {batch,
                between(1, 4),
                channels(16, 96),
                between(64, 256),
                between(3, 11) | 1,
                pick({1, 2, 2, 4})};
      case 9:
        return {between(8, 256), between(1, 12), between(4, 32), between(10, 40), pick({3, 5, 7})};
      case 10:
        return {batch, group, group, between(7, 64), 3, stride, between(2, 32)};
      default:
        if (one_in(3))
          return {between(1, 4),
                  channels(1, 64),
                  channels(1, 64),
                  between(8, 48),
                  pick({3, 5}),
                  1,
                  1,
                  3};
        return {batch,
                between(1, 8),
                between(1, 32),
                between(1e3, 1e5),
                between(16, 1000),
                1,
                between(1, 16),
                1};
    }
  }

 private:
  std::mt19937 random_;
};

}  // namespace

SampleLayer sample_layer(unsigned number) {
  constexpr unsigned kFamilies = 12;
  constexpr sc_passes kPasses[] = {SC_PASS_FORWARD, SC_PASS_WEIGHT_GRAD, SC_PASS_INPUT_GRAD,
                                   SC_PASS_FORWARD, SC_PASS_INPUT_GRAD | SC_PASS_WEIGHT_GRAD};
  Draw draw(number);
  Shape shape = draw.shape(number % kFamilies);
  while (!shape.is_worth_timing()) shape = draw.shape(number % kFamilies);

  SampleLayer layer{SC_CONV_PROBLEM_INIT, kPasses[number % std::size(kPasses)], 0};
  if (layer.passes == SC_PASS_FORWARD && draw.one_in(3)) layer.flags = SC_CONV_PREPARED;
  sc_conv_problem& problem = layer.problem;
  problem.rank = shape.rank;
  problem.groups = shape.groups;
  problem.input_shape[0] = shape.batch;
  problem.input_shape[1] = shape.groups * shape.inputs;
  problem.weight_shape[0] = shape.groups * shape.outputs;
  problem.weight_shape[1] = shape.inputs;
  for (int a = 0; a < shape.rank; ++a) {
    problem.input_shape[2 + a] = shape.side;
    problem.weight_shape[2 + a] = shape.taps;
    problem.stride[a] = shape.stride;
    problem.padding_before[a] = problem.padding_after[a] = shape.taps / 2;
  }
  if (draw.one_in(12)) problem.dtype = SC_FLOAT64;
  if (!draw.one_in(shape.rank == 1 ? 1 : 4)) {
    problem.input.kind = problem.weight.kind = problem.output.kind = SC_LAYOUT_CHANNELS_LAST;
  }
  return layer;
}

}  // namespace specconv::host

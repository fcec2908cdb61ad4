// With an epilogue, each result is the formula's value for the very sum that the same plan gives
// without one. So all that is promised of the sums holds under it.
#include <cmath>
#include <limits>

#include "random_schedule.hpp"
#include "support/activation.hpp"
#include "support/random_cases.hpp"
#include "support/runner.hpp"

namespace conv_test {
namespace {

// Each of these sends the guards down another path.
void make_awkward(const ConvShape& shape, Random& random, Operands& operands) {
  const std::int64_t kind = random.between(0, 5);
  const std::int64_t taps = element_count(shape.per_axis(&Axis::kernel));
  const auto spoil = [&](Values& values) {
    const double value = random.pick<double>({NAN, INFINITY, -INFINITY, 1e25});
    if (!values.empty()) values[random.between(0, std::ssize(values) - 1)] = value;
  };
  for (Values* source : {&operands.input, &operands.output_grad}) {
    if (kind == 0) spoil(*source);
    for (std::size_t i = 0; i < source->size(); ++i) {
      double& value = (*source)[i];
      if (kind == 1 && i % 97 == 0) value *= 1e9;
      if (kind == 2) value = std::round(value * 3000);
      if (kind == 3 && !random.one_in(20)) value = 0;
    }
  }
  if (kind == 4) spoil(operands.weight);
  for (std::int64_t i = 0; i < std::ssize(operands.weight); ++i) {
    double& weight = operands.weight[i];
    if (kind == 2) weight = std::round(weight * 9);
    if (kind == 3 && i % taps % 2 == 1) weight = 0;
  }
}

class Trial {
 public:
  explicit Trial(CaseSpec spec) : spec_(std::move(spec)), random_(spec_.seed) {
    const bool is_transposed = random_.one_in(3);
    pass_ = is_transposed ? SC_PASS_INPUT_GRAD : SC_PASS_FORWARD;
    if (is_transposed) spec_.flags |= SC_CONV_TRANSPOSED;
    spec_.planned_passes |= pass_;
    spec_.passes |= pass_;
    sizes_ = is_transposed ? spec_.shape.input() : spec_.shape.output();
    if (!random_.one_in(3)) finishing_.scale = draw(sizes_[1]);
    if (!random_.one_in(3)) finishing_.residual = draw(element_count(sizes_));
    if (random_.one_in(2)) moments_.assign(2 * sizes_[1], NAN);
    sc_conv_epilogue& epilogue = finishing_.epilogue;
    epilogue.moments = moments_.empty() ? nullptr : moments_.data();
    epilogue.activation = static_cast<sc_activation>(
        random_.between(SC_ACTIVATION_NONE, SC_ACTIVATION_SCALED_HARD_SWISH));
    epilogue.low = -0.5;
    epilogue.high = 0.75;
    epilogue.slope = 0.125;
    epilogue.offset = -0.75;
  }

  void run(sc_isa isa) {
    spec_.isa = isa;
    const Runner runner(spec_);
    SCOPED_TRACE(runner.line());
    Operands operands = make_operands(spec_);
    const Results finished = runner.run(operands, 0, &finishing_);
    const Values bias =
        std::exchange(pass_ == SC_PASS_FORWARD ? operands.bias : operands.input_grad_bias, {});
    for (const auto& [pass, values] : runner.run(operands, 1)) {
      if (pass == pass_) {
        check_results(values, bias, finished.at(pass));
      } else {
        EXPECT_TRUE(same_bits(values, finished.at(pass))) << pass_name(pass);
      }
    }
    if (!moments_.empty()) check_moments(finished.at(pass_));
  }

 private:
  Values draw(std::int64_t count) {
    Values values(count);
    for (double& value : values) value = static_cast<float>(2 * random_.signed_unit());
    return values;
  }

  std::size_t channel_of(std::size_t element) const {
    return element / (element_count(sizes_) / sizes_[0] / sizes_[1]) % sizes_[1];
  }

  double epsilon() const {
    return spec_.dtype == SC_FLOAT32 ? std::numeric_limits<float>::epsilon()
                                     : std::numeric_limits<double>::epsilon();
  }

  bool is_near(double actual, double expected, double magnitude) const {
    if (std::isnan(expected)) return std::isnan(actual);
    return actual == expected ||
           (std::isfinite(expected) && std::abs(actual - expected) <= 8 * epsilon() * magnitude);
  }

  void check_results(const Values& sums, const Values& bias, const Values& results) const {
    const auto or_else = [](const Values& values, std::size_t i, double otherwise) {
      return values.empty() ? otherwise : values[i];
    };
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const double terms[] = {sums[i] * or_else(finishing_.scale, channel_of(i), 1),
                              or_else(bias, channel_of(i), 0), or_else(finishing_.residual, i, 0)};
      const double expected = activated(terms[0] + terms[1] + terms[2], finishing_.epilogue);
      const bool adds_offset = finishing_.epilogue.activation == SC_ACTIVATION_SCALED_HARD_SWISH;
      const double magnitude = std::abs(terms[0]) + std::abs(terms[1]) + std::abs(terms[2]) +
                               (adds_offset ? std::abs(finishing_.epilogue.offset) : 0);
      ASSERT_TRUE(is_near(results[i], expected, std::isfinite(magnitude) ? magnitude : 0))
          << "element " << i << " is " << results[i] << ", not " << expected << ", from the sum "
          << sums[i] << " under activation " << finishing_.epilogue.activation;
    }
  }

  void check_moments(const Values& results) const {
    const std::size_t channels = sizes_[1];
    std::vector<long double> expected(2 * channels), magnitudes(2 * channels);
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (const std::size_t at : {channel_of(i), channels + channel_of(i)}) {
        const double term = at < channels ? results[i] : results[i] * results[i];
        expected[at] += term;
        magnitudes[at] += std::abs(term);
      }
    }
    for (std::size_t at = 0; at < expected.size(); ++at) {
      if (!(magnitudes[at] < 1e30)) continue;  // a square overflows float32
      // Each of a run's terms is taken from the run's first value, which may be its largest.
      constexpr double kRun = 64;
      ASSERT_TRUE(is_near(moments_[at], expected[at], kRun * magnitudes[at]))
          << "moment " << at << " is " << moments_[at] << ", not " << expected[at];
    }
  }

  CaseSpec spec_;
  Random random_;
  sc_passes pass_;
  Sizes sizes_;
  Finishing finishing_;
  Values moments_;
};

void check(const ConvCase& test) {
  for (const sc_isa isa : isas_to_test()) Trial(test.spec()).run(isa);
}

SUITE_FOR_EACH_ALGORITHM(Epilogue);

TEST_P(Epilogue, FinishesTheSumsOfAnySchedule) {
  std::uint64_t seed = 0;
  for_random_cases(GetParam(), 50,
                   [&](const ConvCase& test) { check(with_random_schedule(test, ++seed)); });
}

TEST_P(Epilogue, WaitsForTheGuards) {
  for_random_cases(GetParam(), 60,
                   [](ConvCase test) { check(test.alter("make_awkward", make_awkward)); });
}

TEST(InPlace, FinishesItsSums) {
  std::uint64_t seed = 0;
  for_random_cases(SC_ALGORITHM_DIRECT, 150, [&](ConvCase test) {
    if (++seed % 4 == 0) test.alter("make_awkward", make_awkward);
    check(in_place(test, seed));
  });
}

TEST(FlatFft, GetsTheEpilogueToo) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    check(ConvCase().input(1, 1, 9000).kernel(1, 3000).algorithm(SC_ALGORITHM_FFT).seed(seed));
  }
}

}  // namespace
}  // namespace conv_test

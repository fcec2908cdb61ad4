// What a result promises, beyond its error bound.
#include <algorithm>
#include <cmath>
#include <limits>
#include <thread>

#include "support/random_cases.hpp"
#include "support/runner.hpp"

namespace conv_test {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

SUITE_FOR_EACH_ALGORITHM(Promises);

void scale(Values& values, double factor) {
  for (double& value : values) value *= factor;
}

// Overwrites one to three elements. The ends lie beside the padding, where methods differ most.
void plant_non_finite(Random& random, Values& values) {
  if (values.empty()) return;
  const std::int64_t last = std::ssize(values) - 1;
  for (std::int64_t count = random.between(1, 3); count > 0; --count) {
    const std::int64_t index =
        random.pick<std::int64_t>({0, last, random.between(0, last), random.between(0, last)});
    values[index] = random.pick({kNan, kInf, -kInf});
  }
}

void expect_non_finite_stays_local(sc_algorithm algorithm, const char* name,
                                   Values Operands::*tensor) {
  for_random_cases(algorithm, 25, [&](ConvCase test) {
    test.alter(name, [=](const ConvShape&, Random& random, Operands& operands) {
      plant_non_finite(random, operands.*tensor);
    });
    test.expect_matches_reference();
  });
}

TEST_P(Promises, NanAndInfInTheInputStayLocal) {
  expect_non_finite_stays_local(GetParam(), "non-finite input", &Operands::input);
}

TEST_P(Promises, NanAndInfInTheWeightsStayLocal) {
  expect_non_finite_stays_local(GetParam(), "non-finite weights", &Operands::weight);
}

TEST_P(Promises, NanAndInfInTheOutputGradientStayLocal) {
  expect_non_finite_stays_local(GetParam(), "non-finite output_grad", &Operands::output_grad);
}

TEST_P(Promises, TapsThatOnlyMeetPaddingHaveAGradientOfExactlyZero) {
  ConvCase()
      .input(2, 33, 3)
      .kernel(64, 2)
      .stride(2)
      .dilation(6)
      .padding(3)
      .algorithm(GetParam())
      .expect_matches_reference();
}

TEST_P(Promises, RunsOfNanStayLocal) {
  for_random_cases(GetParam(), 40, [](ConvCase test) {
    test.alter("run of NaN", [](const ConvShape&, Random& random, Operands& operands) {
      Values& values = *random.pick({&operands.input, &operands.weight, &operands.output_grad});
      const std::int64_t begin = random.between(0, std::ssize(values));
      const std::int64_t end =
          std::min(begin + random.pick({3, 10, 40, 300}), std::int64_t{std::ssize(values)});
      std::fill(values.begin() + begin, values.begin() + end, kNan);
    });
    test.expect_matches_reference();
  });
}

// Scales one operand by the factor of its type, and the other two by `others_factor`.
void expect_any_scale_works(sc_algorithm algorithm, double float32_factor, double float64_factor,
                            double others_factor) {
  for_random_cases(algorithm, 15, [&](ConvCase test) {
    const double factor = test.spec().dtype == SC_FLOAT32 ? float32_factor : float64_factor;
    test.bias(false).alter("scaled", [=](const ConvShape&, Random& random, Operands& operands) {
      Values* tensors[] = {&operands.input, &operands.weight, &operands.output_grad};
      // The bias gradient sums output_grad alone, with nothing to bring it back into range.
      const std::int64_t chosen = random.between(0, others_factor < 1 ? 1 : 2);
      for (int i = 0; i < 3; ++i) scale(*tensors[i], i == chosen ? factor : others_factor);
    });
    test.expect_matches_reference();
  });
}

TEST_P(Promises, ValuesWhoseSquaresOverflowGiveFiniteResults) {
  expect_any_scale_works(GetParam(), 1e30, 1e250, 1);
}

TEST_P(Promises, ValuesWhoseSumsOverflowGiveFiniteResults) {
  expect_any_scale_works(GetParam(), 2e38, 1e308, 1e-6);
}

TEST_P(Promises, ValuesWhoseSquaresUnderflowKeepTheirAccuracy) {
  expect_any_scale_works(GetParam(), 1e-25, 1e-200, 1);
}

// Zeroes a box in each sample, or all but the box. One group may be spared.
void plant_zeros(const Sizes& sizes, std::int64_t groups, Random& random, Values& values) {
  const std::int64_t pixels = element_count({sizes.begin() + 2, sizes.end()});
  for (std::int64_t sample = 0; sample < sizes[0]; ++sample) {
    std::vector<bool> in_box(pixels, true);
    std::int64_t inner = pixels;
    for (std::size_t axis = 2; axis < sizes.size(); ++axis) {
      inner /= sizes[axis];
      const std::int64_t begin = random.between(0, sizes[axis] / 2);
      const std::int64_t end = random.between(begin + 1, sizes[axis]);
      for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
        const std::int64_t position = pixel / inner % sizes[axis];
        if (position < begin || position >= end) in_box[pixel] = false;
      }
    }
    const bool zero_inside = random.one_in(2);
    const std::int64_t spared_group = groups > 1 ? random.between(0, groups) : -1;
    for (std::int64_t channel = 0; channel < sizes[1]; ++channel) {
      if (channel / (sizes[1] / groups) == spared_group) continue;
      double* image = &values[(sample * sizes[1] + channel) * pixels];
      for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
        if (in_box[pixel] == zero_inside) image[pixel] = 0;
      }
    }
  }
}

TEST_P(Promises, AWindowOfZerosGivesExactlyTheBias) {
  for_random_cases(GetParam(), 60, [](ConvCase test) {
    test.alter("boxes of zeros", [](const ConvShape& shape, Random& random, Operands& operands) {
      plant_zeros(shape.input(), shape.groups, random, operands.input);
      plant_zeros(shape.output(), shape.groups, random, operands.output_grad);
    });
    // The weight gradient has no windows, and the two sets of boxes may leave it no terms.
    test.passes(SC_PASS_ALL).run_only(SC_PASS_FORWARD | SC_PASS_INPUT_GRAD);
    test.expect_matches_reference();
  });
}

// As behind max pooling or a mask: most windows are empty, and lie next to one that is not.
TEST_P(Promises, ZerosBetweenScatteredValuesStayZero) {
  const auto thin_out = [](const ConvShape&, Random& random, Operands& operands) {
    for (Values* values : {&operands.input, &operands.output_grad}) {
      for (double& value : *values) value = random.one_in(150) ? value : 0;
    }
  };
  ConvCase test = ConvCase().input(2, 6, 37, 41).kernel(6, 3).padding(2).algorithm(GetParam());
  test.alter("scattered", thin_out).run_only(SC_PASS_FORWARD | SC_PASS_INPUT_GRAD);
  test.expect_matches_reference();
  test.groups(3).expect_matches_reference();
  test.dilation(2, 3).expect_matches_reference();
  test.stride(3, 2).groups(6).bias(false).expect_matches_reference();
}

TEST_P(Promises, NoSampleChangesABitOfAnother) {
  for_random_cases(GetParam(), 40, [](ConvCase test) {
    CaseSpec spec = test.passes(SC_PASS_ALL).spec();
    spec.shape.batch = std::max<std::int64_t>(spec.shape.batch, 2);
    std::replace(spec.layouts.begin(), spec.layouts.end(), Layout::kBroadcast, Layout::kBatchLast);
    Random random(spec.seed);
    const std::vector<sc_isa> isas = isas_to_test();
    spec.isa = isas[random.bits() % isas.size()];
    const std::int64_t changed = random.between(0, spec.shape.batch - 1);
    const auto scale_sample = [&](Values& values, double factor) {
      const std::int64_t count = std::ssize(values) / spec.shape.batch;
      for (std::int64_t i = 0; i < count; ++i) values[changed * count + i] *= factor;
    };
    const auto others = [&](Values values) {
      const std::int64_t count = std::ssize(values) / spec.shape.batch;
      std::fill_n(values.begin() + changed * count, count, 0);
      return values;
    };

    const Runner runner(spec);
    const Operands operands = make_operands(spec);
    const Results before = runner.run(operands);
    for (const double factor : {0.0, -1e6, 1e37, kNan}) {
      Operands altered = operands;
      scale_sample(altered.input, factor);
      scale_sample(altered.output_grad, factor);
      const Results after = runner.run(altered);
      for (const sc_passes pass : {SC_PASS_FORWARD, SC_PASS_INPUT_GRAD}) {
        EXPECT_TRUE(same_bits(others(before.at(pass)), others(after.at(pass))))
            << "scaling sample " << changed << " by " << factor << " changed another's "
            << pass_name(pass) << " in " << runner.line();
      }
    }
  });
}

// Each tile of the first sample is ordinary, but side by side they span more than one band.
TEST_P(Promises, NanInOneSampleChangesNoBitOfAWideRangeInAnother) {
  ConvCase test = ConvCase().input(2, 16, 4, 24).kernel(16, 3).padding(1).algorithm(GetParam());
  const Runner runner(test.layout(Layout::kChannelsLast).passes(SC_PASS_FORWARD).spec());
  Operands operands = make_operands(test.spec());
  for (std::size_t i = 0; i < operands.input.size(); ++i) operands.input[i] *= 1 << i % 24 / 2;
  const auto first_sample = [&] {
    Values results = runner.run(operands).at(SC_PASS_FORWARD);
    results.resize(results.size() / 2);
    return results;
  };
  const Values before = first_sample();
  operands.input.back() = kNan;
  EXPECT_TRUE(same_bits(before, first_sample())) << runner.line();
}

void expect_same_bits(const Results& first, const Results& second, const Runner& runner) {
  for (const auto& [pass, values] : first) {
    EXPECT_TRUE(same_bits(values, second.at(pass)))
        << pass_name(pass) << " changed between runs of " << runner.line();
  }
}

TEST_P(Promises, RunsRepeatWhateverTheMemoryHeldAndTheOrderOfTasks) {
  for_random_cases(GetParam(), 40, [](ConvCase test) {
    const Operands operands = make_operands(test.spec());
    const Results first = Runner(test.scheduler(Scheduler::kNone).spec()).run(operands);
    std::uint64_t variant = 0;
    for (const Scheduler scheduler : {Scheduler::kHost, Scheduler::kBackwards}) {
      const Runner runner(test.scheduler(scheduler).spec());
      expect_same_bits(first, runner.run(operands, ++variant), runner);
    }
  });
}

TEST_P(Promises, OnePlanRunsOnSeveralThreadsAtOnce) {
  ConvCase test = ConvCase().input(3, 18, 20, 20).kernel(20, 3).padding(1).threads(2);
  const Runner runner(test.algorithm(GetParam()).spec());
  std::vector<std::pair<Operands, Results>> jobs;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    const Operands operands = make_operands(test.seed(seed).spec());
    jobs.emplace_back(operands, runner.run(operands));
  }
  std::vector<std::thread> threads;
  threads.reserve(jobs.size());
  for (const auto& job : jobs) {
    threads.emplace_back([&] {
      for (int i = 0; i < 5; ++i) expect_same_bits(job.second, runner.run(job.first), runner);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

// The runner checks each plan's workspace against its cap.
TEST_P(Promises, TheWorkspaceStaysUnderItsCapAtAnyBatchAndThreadCount) {
  for (const std::int64_t batch : {1, 64, 100'000}) {
    for (const int threads : {1, 32, SC_MAX_THREADS}) {
      for (ConvCase test : {ConvCase().input(batch, 512, 28, 28).kernel(512, 3).padding(1),
                            ConvCase().input(batch, 3, 2048, 2048).kernel(64, 7).stride(2),
                            ConvCase().input(batch, 96, 56, 56).kernel(96, 7).groups(96),
                            ConvCase().input(batch, 32, 64, 64, 64).kernel(32, 3)}) {
        const Runner by_default(test.algorithm(GetParam()).threads(threads).spec());
        EXPECT_EQ(by_default.status(), SC_OK) << by_default.message() << ": " << by_default.line();
        const Runner capped(test.workspace_cap(8 << 20).spec());
        EXPECT_TRUE(capped.status() == SC_OK || capped.status() == SC_UNSUPPORTED) << capped.line();
      }
    }
  }
}

double dot(const Values& a, const Values& b) {
  long double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += static_cast<long double>(a[i]) * b[i];
  return static_cast<double>(sum);
}

// <conv(x, w), dy> = <x, dx> = <w, dw>. It needs no reference, so the layers can be of real size.
TEST_P(Promises, GradientsAreAdjointToTheForwardPass) {
  if (!device().is_cpu) GTEST_SKIP() << "layers of this size are too slow to simulate";
  for (ConvCase test : {ConvCase().input(4, 64, 28, 28).kernel(96, 3).padding(1),
                        ConvCase().input(2, 256, 7, 7).kernel(272, 3).padding(1),
                        ConvCase().input(3, 40, 45, 38).kernel(24, 7, 5).stride(2, 1).padding(3),
                        ConvCase().input(2, 48, 56, 56).kernel(48, 7).padding(3).groups(48),
                        ConvCase().input(1, 16, 18, 20, 22).kernel(16, 3).dilation(2).padding(2)}) {
    for (const sc_dtype dtype : {SC_FLOAT32, SC_FLOAT64}) {
      const Runner runner(test.algorithm(GetParam()).dtype(dtype).bias(false).threads(2).spec());
      const Operands operands = make_operands(test.spec());
      const Results results = runner.run(operands);
      // The product, and how far an error at the bound could move it: rounding errors are
      // unrelated to the other factor, so they add up as a random walk does, here to six sigma.
      const auto product = [&](sc_passes pass, const Values& other) {
        const Values& result = results.at(pass);
        const double mean_square = dot(other, other) / static_cast<double>(other.size());
        return std::pair(dot(result, other),
                         6 * runner.bound(pass) * std::sqrt(dot(result, result) * mean_square));
      };
      const auto [forward, forward_slack] = product(SC_PASS_FORWARD, operands.output_grad);
      const auto [by_input, input_slack] = product(SC_PASS_INPUT_GRAD, operands.input);
      const auto [by_weight, weight_slack] = product(SC_PASS_WEIGHT_GRAD, operands.weight);
      EXPECT_NEAR(forward, by_input, forward_slack + input_slack) << runner.line();
      EXPECT_NEAR(forward, by_weight, forward_slack + weight_slack) << runner.line();
    }
  }
}

}  // namespace
}  // namespace conv_test

// Float32 tensors whose products may round to 16-bit integers.
#include <algorithm>
#include <cmath>

#include "conv/solvers/spectral/method.hpp"
#include "host/cpu.hpp"
#include "random_schedule.hpp"
#include "support/random_cases.hpp"
#include "support/runner.hpp"

namespace conv_test {
namespace {

// Calls body(case) for each table of int16 kernels that this CPU can run.
template <class Body>
void on_each_machine(ConvCase test, const Body& body) {
  test.flags(test.spec().flags | SC_CONV_ALLOW_INT16);
  for (const sc_isa isa : isas_to_test()) {
    for (const std::uint64_t features : {0, +SC_FEATURE_VNNI}) {
      sc_machine machine = SC_MACHINE_INIT;
      machine.isa = isa;
      machine.features = features;
      if (specconv::kernels::int16_kernels_for(machine) != nullptr &&
          specconv::host::check_cpu_runs(machine, nullptr) == SC_OK)
        body(ConvCase(test).isa(isa).features(features));
    }
  }
}

// A schedule that is drawn at random rounds wherever it can.
ConvCase wide_case(std::uint64_t seed) {
  Random random(seed);
  const auto algorithm = random.pick(
      {SC_ALGORITHM_DIRECT, SC_ALGORITHM_DIRECT, SC_ALGORITHM_WINOGRAD, SC_ALGORITHM_FFT});
  const bool is_tiled = algorithm != SC_ALGORITHM_DIRECT;
  const std::int64_t groups = random.pick({1, 1, 1, 2}),
                     taps = is_tiled ? 3 : random.pick({1, 1, 3});
  const std::int64_t channels = algorithm == SC_ALGORITHM_FFT
                                    ? 16 * random.between(2, 5)
                                    : 2 * random.between(is_tiled ? 24 : 16, 50);
  ConvCase test =
      ConvCase()
          .input(random.between(1, 3), groups * channels, random.between(3, 17),
                 random.between(3, 17))
          .kernel(groups * random.pick<std::int64_t>({48, 64, random.between(5, 100)}), taps, taps)
          .groups(groups)
          .padding(random.between(0, taps / 2 + 1))
          .stride(is_tiled ? 1 : random.between(1, 2))
          .layout(random.one_in(4) ? Layout::kPaddedLast : Layout::kChannelsLast)
          .algorithm(algorithm)
          .threads(random.pick({1, 2, 5}))
          .seed(seed);
  if (random.one_in(2)) test.prepared();
  return with_random_schedule(test, seed);
}

void expect_wide_cases_match(int count, const char* name, const Alteration& alteration) {
  for_random_cases(SC_ALGORITHM_DIRECT, count, [&](const ConvCase& drawn) {
    on_each_machine(wide_case(drawn.spec().seed).alter(name, alteration),
                    [](const ConvCase& test) { test.expect_matches_reference(); });
  });
}

void scale(Values& values, double factor) {
  for (double& value : values) value *= factor;
}

TEST(Int16, AnyScheduleMatchesTheReference) {
  expect_wide_cases_match(32, "nothing", [](const ConvShape&, Random&, Operands&) {});
}

TEST(Int16, TensorsOfBfloat16GetItUnderWinogradUnasked) {
  for_random_cases(SC_ALGORITHM_DIRECT, 6, [&](const ConvCase& drawn) {
    ConvCase test = wide_case(drawn.spec().seed).dtype(SC_BFLOAT16);
    on_each_machine(test.algorithm(SC_ALGORITHM_WINOGRAD), [](ConvCase own) {
      own.flags(own.spec().flags & ~SC_CONV_ALLOW_INT16);
      if (own.spec().isa == SC_ISA_AVX512 && specconv::host::cpu_has_bfloat16())
        own.features(own.spec().features | SC_FEATURE_BFLOAT16);
      EXPECT_NE(Runner(own.spec()).plan()->forward->int16(), nullptr);
      own.expect_matches_reference();
    });
  });
}

TEST(Int16, NanInfAndZerosComeOutAsInFloat32) {
  expect_wide_cases_match(16, "awkward", [](const ConvShape&, Random& random, Operands& operands) {
    Values* const tensors[] = {&operands.input, &operands.weight, &operands.output_grad};
    for (double& weight : operands.weight) weight *= random.one_in(8) ? 1e-9 : 1;
    if (random.one_in(2)) std::fill_n(operands.input.begin(), operands.input.size() / 2, 0);
    Values& spoilt = *tensors[random.between(0, 2)];
    for (const double value : {NAN, INFINITY, -INFINITY})
      spoilt[random.between(0, std::ssize(spoilt) - 1)] = value;
  });
}

TEST(Int16, TinyWeightsMeetHugeInputs) {
  expect_wide_cases_match(10, "scaled", [](const ConvShape&, Random& random, Operands& operands) {
    const double factor = random.pick({0x1p30, 0x1p45, 0x1p70, 0x1p-70});
    scale(operands.input, factor);
    scale(operands.weight, 1 / factor);
  });
}

// Equal terms make a sum as large as its operands' norms allow.
TEST(Int16, LongSumsDoNotOverflow) {
  for (const std::int64_t channels : {32, 8192, 20000}) {
    ConvCase test = ConvCase().input(1, channels, 3, 3).kernel(32, 1, 1);
    test.layout(Layout::kChannelsLast).alter("equal", [](const ConvShape&, Random&, Operands& all) {
      for (Values* values : {&all.input, &all.weight, &all.output_grad})
        std::ranges::fill(*values, -0.75);
    });
    on_each_machine(with_random_schedule(test, 0), [](const ConvCase& own) {
      const Results results = Runner(own.spec()).run(make_operands(own.spec()));
      const auto terms = static_cast<double>(own.spec().shape.in_channels);
      EXPECT_NEAR(results.at(SC_PASS_FORWARD)[0], 0.5625 * terms, 3e-3 * terms + 4);
    });
  }
}

TEST(Int16, TheLongestSumsKeepTheBoundAtAnyScale) {
  for (const double factor : {1.0, 1e-14}) {
    ConvCase test = ConvCase().input(1, 8192, 3, 3).kernel(64, 1, 1).bias(false);
    test.layout(Layout::kChannelsLast).algorithm(SC_ALGORITHM_DIRECT);
    test.alter("scaled",
               [=](const ConvShape&, Random&, Operands& all) { scale(all.weight, factor); });
    on_each_machine(with_random_schedule(test, 0),
                    [](const ConvCase& own) { own.expect_matches_reference(); });
  }
}

// The second chunk's weights are whole, so it stays in float32 between two that round.
TEST(Int16, ALinearLayerOfAnyLengthRoundsInChunks) {
  constexpr std::size_t kTerms = 9222, kChunk = 1844;
  ConvCase test = ConvCase().input(3, kTerms, 1).kernel(70, 1).layout(Layout::kChannelsLast);
  test.algorithm(SC_ALGORITHM_DIRECT).alter("mixed", [](const ConvShape&, Random&, Operands& all) {
    for (std::size_t i = 0; i < all.weight.size(); ++i) {
      if (i % kTerms > kChunk - 8 && i % kTerms < 2 * kChunk + 8)
        all.weight[i] = std::round(2 * all.weight[i]);
    }
  });
  on_each_machine(with_random_schedule(test.prepared(), 0), [](const ConvCase& own) {
    EXPECT_NE(Runner(own.spec()).plan()->forward->int16(), nullptr);
    own.expect_matches_reference();
  });
}

// The first channels' weights are uneven, so their chunk stays in float32.
TEST(Int16, WinogradKeepsTheBoundOnAnyNumberOfChannels) {
  constexpr std::size_t kChannels = 602;
  ConvCase test = ConvCase().input(2, kChannels, 10, 10).kernel(80, 3, 3).bias(false);
  test.layout(Layout::kChannelsLast).algorithm(SC_ALGORITHM_WINOGRAD);
  test.alter("uneven", [](const ConvShape&, Random&, Operands& all) {
    for (std::size_t i = 0; i < 64 * kChannels * 9; ++i) {
      if (const std::size_t channel = i / 9 % kChannels; channel > 0 && channel < kChannels / 2)
        all.weight[i] *= 1e-3;
    }
  });
  for (const std::uint64_t seed : {0, 3})
    on_each_machine(with_random_schedule(test, seed),
                    [](const ConvCase& own) { own.expect_matches_reference(); });
}

// Only a block of many tiles rounds its weight gradient.
TEST(Int16, TheFftRoundsItsWeightGradient) {
  ConvCase test = ConvCase().input(61, 48, 6, 6).kernel(48, 3, 3).layout(Layout::kChannelsLast);
  test.algorithm(SC_ALGORITHM_FFT);
  int rounded = 0, machines = 0;
  on_each_machine(test, [&](const ConvCase& on_machine) {
    ++machines;
    for (std::uint64_t seed = 0; seed < 60; seed += 3) {
      const ConvCase own = with_random_schedule(on_machine, seed);
      const Runner runner(own.spec());
      const auto& plan =
          static_cast<const specconv::conv::SpectralPlan&>(*runner.plan()->weight_grad);
      if (!plan.rounds_gradient_of(plan.block_slots() / 2)) continue;
      own.expect_matches_reference();
      ++rounded;
      return;
    }
  });
  EXPECT_EQ(rounded, machines);
}

TEST(Int16, WholeNumbersStayExact) {
  for_random_cases(SC_ALGORITHM_DIRECT, 10, [&](const ConvCase& drawn) {
    ConvCase test = wide_case(drawn.spec().seed).bias(false);
    test.alter("whole", [](const ConvShape&, Random&, Operands& all) {
      for (Values* values : {&all.input, &all.weight, &all.output_grad}) {
        for (double& value : *values) value = std::round(value * 9);
      }
    });
    on_each_machine(test, [](const ConvCase& own) {
      const Runner runner(own.spec());
      const Operands operands = make_operands(own.spec());
      for (const auto& [pass, values] : runner.run(operands)) {
        EXPECT_TRUE(values == reference(own.spec().shape, operands, SC_FLOAT32, pass).values)
            << pass_name(pass) << " of " << runner.line();
      }
    });
  });
}

// The largest error of the forward pass, over the bound that docs/int16.md states for a row.
double worst_share_of_bound(const CaseSpec& spec) {
  const Operands operands = make_operands(spec);
  const Values results = Runner(spec).run(operands).at(SC_PASS_FORWARD);
  const Values exact = reference(spec.shape, operands, SC_FLOAT32, SC_PASS_FORWARD).values;
  const std::int64_t terms = spec.shape.in_channels, columns = spec.shape.out_channels;
  const std::int64_t rows = std::ssize(results) / columns;
  double worst = 0;
  for (std::int64_t i = 0; i < std::ssize(results); ++i) {
    double of_row = 0, of_column = 0;
    for (std::int64_t t = 0; t < terms; ++t) {
      of_row = std::hypot(of_row, operands.input[t * rows + i % rows]);
      of_column = std::hypot(of_column, operands.weight[i / rows * terms + t]);
    }
    const double bound = 0x1p-14 * std::sqrt(terms) * of_row * of_column;
    worst = std::max(worst, std::abs(results[i] - exact[i]) / bound);
  }
  return worst;
}

TEST(Int16, ARowKeepsItsBoundBesideAnOutlierChannel) {
  ConvCase test = ConvCase().input(1, 256, 5, 5).kernel(64, 1, 1).bias(false);
  test.layout(Layout::kChannelsLast).alter("outlier", [](const ConvShape&, Random&, Operands& all) {
    for (int i = 0; i < 25; ++i) all.input[i] *= 1e5;
    for (int i = 0; i < 64; ++i) all.weight[i * std::size_t{256}] *= 1e-5;
  });
  on_each_machine(with_random_schedule(test, 0), [](const ConvCase& own) {
    const double worst = worst_share_of_bound(own.spec());
    EXPECT_TRUE(worst > 1e-2 && worst < 1) << worst;
  });
}

void expect_large_values_local(sc_algorithm algorithm) {
  for (const double spike : {25.0, 300.0, 1e6}) {
    ConvCase test = ConvCase().input(1, 256, 12, 12).kernel(32, 3, 3).bias(false);
    test.layout(Layout::kChannelsLast).algorithm(algorithm);
    test.alter("spike", [=](const ConvShape&, Random&, Operands& all) {
      for (std::size_t i = 0; i < all.input.size(); ++i)
        all.input[i] = std::copysign(i % 144 == 0 ? spike : 0.99, all.input[i]);
      for (double& weight : all.weight) weight = std::copysign(0.37, weight);
    });
    on_each_machine(with_random_schedule(test, 0), [](const ConvCase& own) {
      const Operands operands = make_operands(own.spec());
      const Runner runner(own.spec());
      EXPECT_NE(runner.plan()->forward->int16(), nullptr);
      const Values results = runner.run(operands).at(SC_PASS_FORWARD);
      const Values exact =
          reference(own.spec().shape, operands, SC_FLOAT32, SC_PASS_FORWARD).values;
      double worst = 0;
      for (std::size_t i = 0; i < results.size(); ++i) {
        const bool holds_spike = i % 100 == 0;
        if (!holds_spike) worst = std::max(worst, std::abs(results[i] - exact[i]));
      }
      EXPECT_LT(worst, 0.03 * (256 * 9 * 0.37) * 0.99);
    });
  }
}

TEST(Int16, LargeValuesStayLocalUnderWinograd) { expect_large_values_local(SC_ALGORITHM_WINOGRAD); }
TEST(Int16, LargeValuesStayLocalUnderTheFft) { expect_large_values_local(SC_ALGORITHM_FFT); }

TEST(Int16, AFewLargeWeightsKeepALayerInFloat32) {
  ConvCase test = ConvCase().input(1, 256, 5, 5).kernel(64, 1, 1).bias(false);
  test.layout(Layout::kChannelsLast).alter("uneven", [](const ConvShape&, Random&, Operands& all) {
    for (int i = 0; i < 25; ++i) all.input[i] *= 1e-3;
    for (int i = 0; i < 64; ++i) all.weight[i * std::size_t{256}] *= 1e3;
  });
  on_each_machine(with_random_schedule(test, 0),
                  [](const ConvCase& own) { EXPECT_LT(worst_share_of_bound(own.spec()), 1e-3); });
}

TEST(Int16, ThePlannerRoundsWideLayersInEachPass) {
  for (const auto& [taps, stride] : {std::pair{1, 1}, {3, 1}, {3, 2}}) {
    const ConvCase test = ConvCase().input(16, 128, 28, 28).kernel(128, taps, taps).stride(stride);
    on_each_machine(ConvCase(test).layout(Layout::kChannelsLast), [](const ConvCase& own) {
      const Runner runner(own.spec());
      const sc_conv_plan& plan = *runner.plan();
      for (const auto* sweep : {&plan.forward, &plan.input_grad, &plan.weight_grad})
        EXPECT_NE((*sweep)->int16(), nullptr) << runner.line();
    });
  }
}

TEST(Int16, ObliviousModeRefusesIt) {
  const Runner runner(ConvCase()
                          .input(1, 32, 4)
                          .kernel(32, 1)
                          .flags(SC_CONV_OBLIVIOUS | SC_CONV_ALLOW_INT16)
                          .spec());
  EXPECT_EQ(runner.status(), SC_UNSUPPORTED);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "oblivious", runner.message());
}

}  // namespace
}  // namespace conv_test

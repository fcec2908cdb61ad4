// bfloat16 and float16 tensors, and float32 ones whose products may round.
#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <specconv/specconv.hpp>

#include "host/cpu.hpp"
#include "host/schedule_timing.hpp"
#include "random_schedule.hpp"
#include "support/activation.hpp"
#include "support/element.hpp"
#include "support/random_cases.hpp"
#include "support/runner.hpp"

namespace conv_test {
namespace {

// Calls body(case) on the model of the instruction, on the instruction itself, and without either.
template <class Body>
void on_each_machine(ConvCase test, const Body& body) {
  body(ConvCase(test).isa(SC_ISA_BASELINE).features(SC_FEATURE_BFLOAT16));
  const sc_isa widest = isas_to_test().back();
  if (widest == SC_ISA_AVX512 && specconv::host::cpu_has_bfloat16())
    body(ConvCase(test).isa(widest).features(SC_FEATURE_BFLOAT16));
  if (test.spec().dtype != SC_FLOAT32) body(test.isa(widest));
}

void expect_matches(const ConvCase& test) {
  on_each_machine(test, [](const ConvCase& own) { own.expect_matches_reference(); });
}

ConvCase in_any_type(ConvCase test) {
  const sc_dtype dtype = Random(test.spec().seed)
                             .pick({SC_BFLOAT16, SC_BFLOAT16, SC_BFLOAT16, SC_FLOAT16, SC_FLOAT32});
  return test.dtype(dtype).flags(test.spec().flags | SC_CONV_ALLOW_BFLOAT16);
}

SUITE_FOR_EACH_ALGORITHM(Reduced);

TEST_P(Reduced, AnyScheduleMatchesTheReference) {
  std::uint64_t seed = 0;
  for_random_cases(GetParam(), 80, [&](const ConvCase& test) {
    expect_matches(++seed % 4 == 0 ? in_any_type(test)
                                   : with_random_schedule(in_any_type(test), seed));
  });
}

TEST(ReducedLayers, AnyScheduleInPlaceMatchesTheReference) {
  std::uint64_t seed = 0;
  for_random_cases(SC_ALGORITHM_DIRECT, 200, [&](const ConvCase& test) {
    expect_matches(in_place(in_any_type(test), ++seed));
  });
}

TEST(ReducedLayers, LongSumsAreMadeInFloat32) {
  const ConvCase test = ConvCase().input(3, 301, 5, 6).kernel(70, 3, 3).padding(1).threads(2);
  for (const Layout layout : {Layout::kChannelsFirst, Layout::kChannelsLast}) {
    for (const sc_algorithm algorithm : {SC_ALGORITHM_DIRECT, SC_ALGORITHM_FFT})
      expect_matches(ConvCase(test).dtype(SC_BFLOAT16).layout(layout).algorithm(algorithm));
  }
}

TEST(ReducedLayers, DenseLayersMultiplyPairs) {
  const auto expect_pairs = [](sc_algorithm algorithm, int taps, bool in_weight_gradient) {
    const Runner runner(ConvCase()
                            .input(8, 64, 14, 14)
                            .kernel(64, taps, taps)
                            .layout(Layout::kChannelsLast)
                            .dtype(SC_BFLOAT16)
                            .algorithm(algorithm)
                            .isa(SC_ISA_BASELINE)
                            .features(SC_FEATURE_BFLOAT16)
                            .spec());
    const sc_conv_plan& plan = *runner.plan();
    for (const auto* sweep : {&plan.forward, &plan.input_grad, &plan.weight_grad}) {
      if (sweep == &plan.weight_grad && !in_weight_gradient) continue;
      EXPECT_TRUE((*sweep)->product_type == SC_BFLOAT16 && !(*sweep)->request.copies.source)
          << runner.line();
    }
  };
  expect_pairs(SC_ALGORITHM_FFT, 3, true);
  expect_pairs(SC_ALGORITHM_DIRECT, 1, true);
  // With NEON's 32 registers, tiles in float32 are estimated to be cheaper for that gradient.
  expect_pairs(SC_ALGORITHM_DIRECT, 3, !sc_host_supports(SC_ISA_NEON));
}

// A pointwise layer with channels first suits every solver but the one for small groups.
TEST(ReducedLayers, SolversMeetOnlyTheTypesThatTheyState) {
  using specconv::conv::contains;
  sc_conv_problem problem = SC_CONV_PROBLEM_INIT;
  problem.dtype = SC_BFLOAT16;
  std::ranges::copy(std::array{2, 8, 6, 6}, problem.input_shape);
  std::ranges::copy(std::array{8, 8, 1, 1}, problem.weight_shape);
  sc_machine machine = SC_MACHINE_INIT;
  machine.features = SC_FEATURE_BFLOAT16;
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  options.passes = SC_PASS_ALL;
  options.machine = &machine;
  sc_conv_plan plan;
  std::set<std::string> solvers_of[specconv::kTypeCount];
  for (const auto& sweep : specconv::host::list_sweeps(&problem, options, plan)) {
    const auto [reads, multiplies_in, writes] = sweep->solver->types;
    const specconv::conv::Request& request = sweep->request;
    EXPECT_TRUE(contains(reads, request.source.type) &&
                contains(multiplies_in, sweep->product_type) &&
                (!request.wants_gradient || contains(reads, request.cotangent.type)) &&
                (!request.wants_destination || contains(writes, request.destination.type)))
        << specconv::host::describe(sweep);
    solvers_of[request.source.type].insert(sweep->solver->name);
  }
  using Names = std::set<std::string>;
  EXPECT_EQ(solvers_of[SC_BFLOAT16], (Names{"direct", "fft", "in-place", "winograd"}));
  EXPECT_EQ(solvers_of[SC_FLOAT32], (Names{"flat", "in-place-planes"}));
}

TEST(ReducedLayers, CopiesTakeAFewSamplesAtATimeUnderACap) {
  const ConvCase test = ConvCase().input(12, 9, 24, 24).kernel(10, 3, 3).workspace_cap(300'000);
  for (const sc_dtype dtype : {SC_BFLOAT16, SC_FLOAT16})
    expect_matches(ConvCase(test).dtype(dtype));
}

TEST(ReducedLayers, EveryValuePassesThroughUnchanged) {
  for (const sc_dtype dtype : {SC_BFLOAT16, SC_FLOAT16}) {
    const auto count_up = [&](const ConvShape&, Random&, Operands& operands) {
      for (std::size_t bits = 0; bits < operands.input.size(); ++bits) {
        const double value = ShortFormat(dtype).decode(static_cast<std::uint16_t>(bits));
        // The instruction takes bfloat16's subnormal numbers as zero.
        operands.input[bits] = std::abs(value) < 0x1p-126 ? 0 : value;
      }
      operands.weight = {1};
    };
    const ConvCase test = ConvCase().input(1, 1, 1 << 16).kernel(1, 1).bias(false).dtype(dtype);
    on_each_machine(ConvCase(test).passes(SC_PASS_FORWARD).alter("count_up", count_up),
                    [](const ConvCase& own) {
                      const Operands operands = make_operands(own.spec());
                      const Values got = Runner(own.spec()).run(operands).at(SC_PASS_FORWARD);
                      EXPECT_TRUE(std::ranges::equal(got, operands.input, [](double a, double b) {
                        return a == b || (std::isnan(a) && std::isnan(b));
                      }));
                    });
  }
}

TEST_P(Reduced, NanInfAndHugeValuesGiveWhatDirectSumsDo) {
  const auto spoil = [](const ConvShape&, Random& random, Operands& operands) {
    for (Values* values : {&operands.input, &operands.weight, &operands.output_grad}) {
      if (values->empty() || random.one_in(2)) continue;
      const double huge = values == &operands.input ? 1e30 : NAN;
      (*values)[random.between(0, std::ssize(*values) - 1)] =
          random.pick<double>({NAN, INFINITY, -INFINITY, huge});
    }
  };
  for_random_cases(GetParam(), 40, [&](ConvCase test) {
    expect_matches(test.dtype(SC_BFLOAT16).alter("spoil", spoil));
  });
}

// Calls is_right(result, the exact sum) for each result of each pass.
template <class IsRight>
void expect_each(const ConvCase& test, const IsRight& is_right) {
  const Operands operands = make_operands(test.spec());
  on_each_machine(test, [&](const ConvCase& own) {
    const Runner runner(own.spec());
    for (const auto& [pass, values] : runner.run(operands)) {
      const Values exact = reference(own.spec().shape, operands, SC_BFLOAT16, pass).values;
      EXPECT_TRUE(std::ranges::equal(values, exact, is_right))
          << pass_name(pass) << " in " << runner.line();
    }
  });
}

Alteration to_each(double (*change)(double)) {
  return [change](const ConvShape&, Random&, Operands& operands) {
    for (Values* values : {&operands.input, &operands.weight, &operands.output_grad})
      std::ranges::transform(*values, values->begin(), change);
  };
}

TEST_P(Reduced, WholeNumbersAreRoundedOnlyOnce) {
  for_random_cases(GetParam(), 25, [](ConvCase test) {
    test.dtype(SC_BFLOAT16).bias(false);
    expect_each(test.alter("whole", to_each([](double x) { return std::round(9 * x); })),
                [](double got, double exact) { return got == rounded_to(SC_BFLOAT16, exact); });
  });
}

TEST_P(Reduced, SignsHold) {
  for_random_cases(GetParam(), 25, [](ConvCase test) {
    test.dtype(SC_BFLOAT16).bias(false);
    expect_each(test.alter("mostly tiny", to_each([](double x) { return std::pow(x, 20); })),
                [](double got, double) { return got >= 0; });
  });
}

TEST(ReducedLayers, LargeValuesStayLocal) {
  const auto spike = [](const ConvShape&, Random&, Operands& operands) { operands.input[0] = 1e4; };
  const ConvCase test = ConvCase().input(1, 32, 12, 12).kernel(32, 3, 3).alter("spike", spike);
  on_each_machine(
      ConvCase(test).dtype(SC_BFLOAT16).algorithm(SC_ALGORITHM_FFT), [](const ConvCase& own) {
        const Operands operands = make_operands(own.spec());
        Values got = Runner(own.spec()).run(operands).at(SC_PASS_FORWARD);
        Expected exact = reference(own.spec().shape, operands, SC_BFLOAT16, SC_PASS_FORWARD);
        for (std::size_t i = 0; i < got.size(); i += 100)  // the spike's own window
          got[i] = exact.values[i] = exact.magnitudes[i] = 0;
        EXPECT_EQ(find_mismatch(got, exact, SC_PASS_FORWARD, 6e-3), "");
      });
}

TEST_P(Reduced, NoSampleChangesABitOfAnother) {
  for_random_cases(GetParam(), 20, [](ConvCase test) {
    CaseSpec spec = test.dtype(SC_BFLOAT16).passes(SC_PASS_ALL).spec();
    spec.shape.batch = std::max<std::int64_t>(spec.shape.batch, 2);
    std::ranges::replace(spec.layouts, Layout::kBroadcast, Layout::kBatchLast);
    on_each_machine(ConvCase(spec), [&](const ConvCase& own) {
      const Runner runner(own.spec());
      Operands operands = make_operands(spec);
      operands.input.back() = NAN;
      const Results before = runner.run(operands);
      operands.input[0] = operands.output_grad[0] = INFINITY;
      const Results after = runner.run(operands);
      for (const sc_passes pass : {SC_PASS_FORWARD, SC_PASS_INPUT_GRAD}) {
        const auto others = [&](const Values& all) {
          return Values(all.begin() + std::ssize(all) / spec.shape.batch, all.end());
        };
        EXPECT_TRUE(same_bits(others(before.at(pass)), others(after.at(pass)))) << runner.line();
      }
    });
  });
}

void check_epilogue(const ConvCase& test) {
  const CaseSpec& spec = test.spec();
  Random random(spec.seed);
  const Sizes sizes = spec.shape.output();
  const auto draw = [&](std::int64_t count) {
    Values values(count);
    for (double& value : values) value = rounded_to(spec.dtype, 2 * random.signed_unit());
    return values;
  };
  Finishing finishing{SC_CONV_EPILOGUE_INIT, draw(sizes[1]), draw(element_count(sizes))};
  Values moments(2 * sizes[1], NAN), sums(sizes[1]);
  finishing.epilogue.moments = moments.data();
  finishing.epilogue.activation = random.pick({SC_ACTIVATION_RELU, SC_ACTIVATION_SILU});
  const Operands operands = make_operands(spec);
  const Runner runner(spec);
  const Values got = runner.run(operands, 0, &finishing).at(SC_PASS_FORWARD);
  Expected exact = reference(spec.shape, operands, spec.dtype, SC_PASS_FORWARD);
  for (std::size_t i = 0; i < got.size(); ++i) {
    const std::size_t channel = i / (got.size() / sizes[0] / sizes[1]) % sizes[1];
    const double sum = exact.values[i] * finishing.scale[channel] + finishing.residual[i];
    exact.values[i] = activated(sum, finishing.epilogue);
    exact.magnitudes[i] = 1 + exact.magnitudes[i] * std::abs(finishing.scale[channel]);
    sums[channel] += got[i];
  }
  EXPECT_EQ(find_mismatch(got, exact, SC_PASS_FORWARD, 6e-3), "") << runner.line();
  for (std::size_t c = 0; c < sums.size(); ++c)
    EXPECT_NEAR(moments[c], sums[c], 1e-5 * static_cast<double>(got.size())) << runner.line();
}

TEST_P(Reduced, TheEpilogueFinishesTheSums) {
  std::uint64_t seed = 0;
  for_random_cases(GetParam(), 30, [&](ConvCase test) {
    test = in_any_type(test.passes(SC_PASS_FORWARD).bias(false));
    on_each_machine(++seed % 2 == 0 ? in_place(test, seed / 2) : test, check_epilogue);
  });
}

}  // namespace
}  // namespace conv_test

// The planner picks one schedule of many. These tests pick at random, so that all of them run.
#include <algorithm>
#include <cmath>
#include <specconv/specconv.hpp>

#include "conv/plan.hpp"
#include "conv/solvers/in_place/in_place.hpp"
#include "conv/solvers/tiles/tile_plan.hpp"
#include "host/schedule_timing.hpp"
#include "random_schedule.hpp"
#include "support/random_cases.hpp"

namespace conv_test {
namespace {

using specconv::conv::AnySweepPlan;

SUITE_FOR_EACH_ALGORITHM(Schedules);

TEST_P(Schedules, AnyOfThemMatchesTheReference) {
  std::uint64_t seed = 0;
  for_random_cases(GetParam(), 90, [&](const ConvCase& test) {
    with_random_schedule(test, ++seed).expect_matches_reference();
  });
}

TEST(InPlace, AnyScheduleMatchesTheReference) {
  std::uint64_t seed = 0;
  for_random_cases(SC_ALGORITHM_DIRECT, 300, [&](const ConvCase& test) {
    in_place(test, ++seed).expect_matches_reference();
  });
}

TEST(InPlace, LayersWideEnoughForStripsMatchTheReference) {
  Random random(1);
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    const std::int64_t groups = random.pick({1, 1, 2});
    const bool has_planes = seed % 2 == 1;
    const std::int64_t inputs = random.between(48, has_planes ? 300 : 100);
    const ConvCase test = ConvCase()
                              .input(2, groups * inputs, 9, random.between(6, 12))
                              .kernel(groups * random.between(48, 120), 1, random.pick({1, 3}))
                              .stride(1, random.between(1, 2))
                              .padding(0, 1)
                              .groups(groups)
                              .dtype(random.one_in(3) ? SC_FLOAT64 : SC_FLOAT32)
                              .threads(random.pick({1, 1, 2}));
    in_place(test, 6 * seed + (has_planes ? 2 : 0)).expect_matches_reference();
  }
}

double favour_dots(void* offers, const AnySweepPlan& sweep) {
  if (sweep->solver != &specconv::conv::in_place::kDots) return 1;
  ++*static_cast<int*>(offers);
  return 0;
}

TEST(InPlace, LayersWithFewResultsMatchTheReferenceAsDotProducts) {
  int offers = 0;
  const PlanMaker with_dots = [&](const sc_conv_problem* problem, const sc_conv_options* options,
                                  void* memory, size_t, sc_conv_plan** plan, sc_error* error) {
    *plan = new (specconv::align_to_line(memory)) sc_conv_plan;
    return specconv::conv::make_plan(problem, options, {favour_dots, &offers}, **plan, error);
  };
  Random random(2);
  for_random_cases(SC_ALGORITHM_DIRECT, 80, [&](const ConvCase& test) {
    CaseSpec spec = test.spec();
    spec.shape.groups = 1;
    (random.one_in(2) ? spec.shape.in_channels : spec.shape.out_channels) =
        random.pick({1, 1, 2, 3, 7});
    for (const Role role : {kInput, kOutputGrad})
      spec.layouts[role] = random.one_in(4) ? Layout::kPaddedLast : Layout::kChannelsLast;
    ConvCase(spec).plan_maker("with_dots", with_dots).expect_matches_reference();
  });
  EXPECT_GT(offers, 0);
}

TEST(InPlace, NanAndInfReachOnlyTheirOwnTerms) {
  const auto spoil = [](const ConvShape&, Random& random, Operands& operands) {
    for (Values* values : {&operands.input, &operands.weight, &operands.output_grad}) {
      if (values->empty()) continue;
      (*values)[random.between(0, std::ssize(*values) - 1)] =
          random.pick({NAN, INFINITY, -INFINITY});
    }
  };
  std::uint64_t seed = 0;
  for_random_cases(SC_ALGORITHM_DIRECT, 60, [&](const ConvCase& test) {
    in_place(test, ++seed).alter("spoil", spoil).expect_matches_reference();
  });
}

TEST(InPlace, TakesThePlainLayersOfNetworks) {
  const std::pair<specconv::Shape, specconv::Shape> layers[] = {
      {{8, 256, 14, 14}, {1024, 256, 1, 1}}, {{8, 96, 56, 56}, {96, 1, 3, 3}}};
  for (const auto& [input, weight] : layers) {
    sc_conv_problem problem = specconv::conv_problem<float>(input, weight);
    problem.groups = input[1] / weight[1];
    problem.input.kind = problem.weight.kind = problem.output.kind = SC_LAYOUT_CHANNELS_LAST;
    sc_machine machine = SC_MACHINE_INIT;
    machine.isa = specconv::host_machine().isa;
    sc_conv_options options = SC_CONV_OPTIONS_INIT;
    options.machine = &machine;
    for (const auto& [pass, member] : {std::pair{SC_PASS_FORWARD, &sc_conv_plan::forward},
                                       {SC_PASS_INPUT_GRAD, &sc_conv_plan::input_grad},
                                       {SC_PASS_WEIGHT_GRAD, &sc_conv_plan::weight_grad}}) {
      // A pointwise weight gradient is a near tie, since both ways copy its operands.
      if (pass == SC_PASS_WEIGHT_GRAD && problem.groups == 1) continue;
      options.passes = pass;
      const specconv::ConvPlan plan(problem, options);
      const AnySweepPlan& sweep = plan.get()->*member;
      EXPECT_TRUE(is_in_place(sweep)) << specconv::host::describe(sweep);
    }
  }
}

// The parts into which the products divide.
specconv::Index count_shares(const specconv::conv::TilePlan& plan) {
  using specconv::conv::Sharing;
  const Sharing sharing = plan.schedule.sharing;
  return std::min<specconv::Index>(
      plan.schedule.workers,
      sharing == Sharing::kSlices   ? plan.blocking.slices * plan.schedule.parts
      : sharing == Sharing::kBlocks ? plan.blocking.units
                                    : plan.tiling.filter_points * plan.frequency_pieces());
}

TEST(Threads, ThirtyTwoAllFindWorkAtBatchOne) {
  const std::pair<specconv::Shape, specconv::Shape> layers[] = {
      {{1, 256, 56, 56}, {256, 256, 3, 3}},
      {{1, 64, 56, 56}, {64, 64, 3, 3}},
      {{1, 512, 9, 9}, {512, 512, 3, 3}},
      {{1, 1, 256, 256}, {64, 1, 9, 9}},
      {{1, 96, 56, 56}, {96, 1, 7, 7}}};
  for (const auto& [input, weight] : layers) {
    sc_conv_problem problem = specconv::conv_problem<float>(input, weight);
    problem.groups = input[1] / weight[1];
    sc_machine machine = SC_MACHINE_INIT;
    machine.isa = specconv::host_machine().isa;
    machine.threads = 32;
    sc_conv_options options = SC_CONV_OPTIONS_INIT;
    options.machine = &machine;
    const specconv::ConvPlan plan(problem, options);
    for (const AnySweepPlan* sweep :
         {&plan.get()->forward, &plan.get()->input_grad, &plan.get()->weight_grad}) {
      EXPECT_GE(count_shares(static_cast<const specconv::conv::TilePlan&>(**sweep)), 24)
          << specconv::host::describe(*sweep);
    }
  }
}

// The ways to share that only many workers have.
struct Favourite {
  bool (*is_one)(const specconv::conv::SweepPlan& sweep);
  Random random;
  int offers = 0;
};

void check_on_many_threads(const ConvCase& layer, Favourite favourite) {
  const PlanMaker with_favourite = [&](const sc_conv_problem* problem,
                                       const sc_conv_options* options, void* memory, size_t,
                                       sc_conv_plan** plan, sc_error* error) {
    const auto score = [](void* state, const AnySweepPlan& sweep) {
      Favourite& liked = *static_cast<Favourite*>(state);
      if (!liked.is_one(*sweep)) return 2e9;
      ++liked.offers;
      return static_cast<double>(liked.random.between(0, 1'000'000'000));
    };
    *plan = new (specconv::align_to_line(memory)) sc_conv_plan;
    return specconv::conv::make_plan(problem, options, {score, &favourite}, **plan, error);
  };
  for (const int threads : {3, 16, 64}) {
    favourite.offers = 0;
    ConvCase test = ConvCase(layer).threads(threads).plan_maker("with_favourite", with_favourite);
    test.expect_matches_reference();
    test.prepared().flags(SC_CONV_PREPARED).expect_matches_reference();
    EXPECT_GT(favourite.offers, 0) << threads;
  }
}

bool has_parts(const specconv::conv::SweepPlan& sweep) { return sweep.schedule.parts > 1; }

TEST(Threads, ShareSlicesAndTilesAtOnce) {
  ConvCase layer = ConvCase().input(1, 16, 13, 11).kernel(80, 3).padding(1);
  for (const Layout layout : {Layout::kChannelsLast, Layout::kChannelsFirst}) {
    for (const sc_algorithm algorithm :
         {SC_ALGORITHM_DIRECT, SC_ALGORITHM_WINOGRAD, SC_ALGORITHM_FFT})
      check_on_many_threads(layer.layout(layout).algorithm(algorithm),
                            {has_parts, Random(algorithm)});
  }
}

TEST(Threads, ShareSlicesAndPositionsInPlace) {
  const auto is_one = [](const specconv::conv::SweepPlan& sweep) {
    return has_parts(sweep) && sweep.solver->works_in_place;
  };
  ConvCase layer = ConvCase().input(2, 40, 7, 9).layout(Layout::kChannelsLast);
  check_on_many_threads(layer.kernel(150, 1), {is_one, Random(1)});
  check_on_many_threads(layer.kernel(40, 4).groups(40), {is_one, Random(2)});
  // Windows that slide are shared by whole rows.
  const auto is_in_place = [](const specconv::conv::SweepPlan& sweep) {
    return sweep.solver->works_in_place;
  };
  check_on_many_threads(layer.kernel(40, 3), {is_in_place, Random(3)});
}

TEST(Threads, ShareThePanelsOfAFrequency) {
  const auto is_one = [](const specconv::conv::SweepPlan& sweep) {
    return static_cast<const specconv::conv::TilePlan&>(sweep).frequency_pieces() > 1;
  };
  ConvCase layer = ConvCase().input(1, 70, 6, 6).kernel(150, 3).layout(Layout::kChannelsLast);
  for (const sc_algorithm algorithm : {SC_ALGORITHM_WINOGRAD, SC_ALGORITHM_PHASOR})
    check_on_many_threads(layer.algorithm(algorithm), {is_one, Random(algorithm)});
}

TEST(Prices, ABarrierCostsMoreAmongMoreWorkers) {
  namespace conv = specconv::conv;
  const auto cycles_among = [](int workers) {
    conv::WorkCounts counts;
    counts.add_barriers(1, workers);
    return counts.cycles(conv::built_in_prices(SC_ISA_BASELINE));
  };
  EXPECT_EQ(cycles_among(1), 0);
  EXPECT_LT(cycles_among(2), cycles_among(3));
  EXPECT_EQ(cycles_among(64), 6 * cycles_among(2));
}

TEST(Prices, ThoseOfTheMachineDecideTheAlgorithm) {
  namespace conv = specconv::conv;
  const auto choice_with_dear = [](std::initializer_list<conv::Work> kinds) {
    sc_machine machine = SC_MACHINE_INIT;
    sc_prices prices = conv::prices_of(machine);
    for (const conv::Work kind : kinds) prices.cycles[kind] *= 1e6;
    machine.prices = &prices;
    sc_conv_options options = SC_CONV_OPTIONS_INIT;
    options.machine = &machine;
    const specconv::ConvPlan plan(specconv::conv_problem<float>({8, 64, 30, 30}, {64, 64, 3, 3}),
                                  options);
    return plan.get()->forward->solver->algorithm;
  };
  EXPECT_EQ(choice_with_dear({conv::kFftPoint}), SC_ALGORITHM_WINOGRAD);
  EXPECT_EQ(choice_with_dear({conv::kWinogradPoint}), SC_ALGORITHM_FFT);
  EXPECT_EQ(choice_with_dear({conv::kFftPoint, conv::kWinogradPoint}), SC_ALGORITHM_DIRECT);
}

}  // namespace
}  // namespace conv_test

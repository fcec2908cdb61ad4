// The fit of prices, on timings that known prices explain.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "host/price_fit.hpp"
#include "host/sample_layers.hpp"
#include "host/schedule_timing.hpp"
#include "support/random.hpp"

namespace conv_test {
namespace {

using namespace specconv;

TEST(Calibration, FindsTheRatiosOfPricesThroughNoiseAndStalls) {
  constexpr int kKindsMet = 12;
  Random random(1);
  const sc_prices& prior = conv::built_in_prices(SC_ISA_AVX2);
  sc_prices truth = prior;
  for (int k = 0; k < kKindsMet; ++k) truth.cycles[k] *= std::pow(3, random.signed_unit());
  std::vector<host::Race> races(150, host::Race(6));
  for (host::Race& race : races) {
    const double load = std::exp(0.3 * random.signed_unit());
    for (auto& [work, seconds] : race) {
      for (int i = 0; i < 4; ++i) {
        const std::int64_t k = random.between(0, kKindsMet - 1);
        work.of[k] += (1.5 + random.signed_unit()) / prior.cycles[k];
      }
      const double stall = random.one_in(15) ? 3 : 1;
      seconds = work.cycles(truth) / 3e9 * load * stall * (1 + 0.03 * random.signed_unit());
    }
  }
  const sc_prices fitted = host::fit_prices(races, prior);
  const double scale = fitted.cycles[0] / truth.cycles[0];
  for (int k = 1; k < kKindsMet; ++k)
    EXPECT_NEAR(fitted.cycles[k] / truth.cycles[k] / scale, 1, 0.15) << k;
  for (int k = kKindsMet + 1; k < conv::kWorkKinds; ++k) {
    EXPECT_NEAR(fitted.cycles[k] / prior.cycles[k],
                fitted.cycles[kKindsMet] / prior.cycles[kKindsMet], 1e-9);
  }
  EXPECT_LT(host::choice_over_best(races, fitted), host::choice_over_best(races, prior));
}

TEST(Calibration, ItsLayersAreValidAndGiveEachAutomaticSolverWork) {
  std::set<const conv::Solver*> shortlisted;
  for (unsigned number = 0; number < 60; ++number) {
    const host::SampleLayer layer = host::sample_layer(number);
    sc_conv_options options = SC_CONV_OPTIONS_INIT;
    options.passes = layer.passes;
    sc_conv_plan plan;
    const auto sweeps = host::list_sweeps(&layer.problem, options, plan);
    EXPECT_FALSE(sweeps.empty()) << number;
    for (const auto& sweep : host::shortlisted(sweeps, {8, 2})) shortlisted.insert(sweep->solver);
  }
  for (const conv::Solver* solver : conv::kWholeToolkit.solvers) {
    EXPECT_EQ(shortlisted.contains(solver), solver->is_automatic) << solver->name;
  }
}

}  // namespace
}  // namespace conv_test

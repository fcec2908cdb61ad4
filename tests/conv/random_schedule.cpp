#include "random_schedule.hpp"

#include <algorithm>
#include <new>

#include "conv/solvers/in_place/in_place.hpp"

namespace conv_test {
namespace {

using specconv::conv::AnySweepPlan;

struct Lottery {
  std::uint64_t seed;
  bool favours_in_place;
};

// Kinds of schedule take turns, or the kinds with few members would hardly ever win.
double random_score(void* state, const AnySweepPlan& sweep) {
  const auto [seed, favours_in_place] = *static_cast<const Lottery*>(state);
  const auto& s = sweep->schedule;
  std::uint64_t hash = seed;
  for (const specconv::Index choice :
       {s.tile[0], s.tile[1], s.tile[2], s.patch_tiles[1], s.patch_tiles[2], s.block_patches,
        s.slice_bundles, s.slice_destinations, s.parts}) {
    hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15U + static_cast<std::uint64_t>(choice);
  }
  return static_cast<double>(hash * 0x9E3779B97F4A7C15U >> 40) * 0x1p-24 +
         (static_cast<std::uint64_t>(s.lanes) == seed % 3 ? 0 : 2) +
         (static_cast<std::uint64_t>(s.sharing) == seed / 3 % 3 ? 0 : 1) +
         (sweep->request.int16 != nullptr && sweep->int16() == nullptr ? 5 : 0) +
         (favours_in_place && !is_in_place(sweep) ? 10 : 0);
}

PlanMaker plan_by(Lottery lottery) {
  return [lottery](const sc_conv_problem* problem, const sc_conv_options* options, void* memory,
                   size_t /*bytes*/, sc_conv_plan** plan, sc_error* error) mutable {
    *plan = new (specconv::align_to_line(memory)) sc_conv_plan;
    return specconv::conv::make_plan(problem, options, {random_score, &lottery}, **plan, error);
  };
}

}  // namespace

ConvCase with_random_schedule(ConvCase test, std::uint64_t seed) {
  return test.plan_maker("with_random_schedule(" + std::to_string(seed) + ")",
                         plan_by({seed, false}));
}

ConvCase in_place(const ConvCase& test, std::uint64_t seed) {
  Random random(seed);
  CaseSpec spec = test.spec();
  if (seed % 3 == 1) {  // then the lottery prefers lanes of groups
    const std::int64_t size = random.pick({1, 1, 2, 4, 8});
    ConvShape& shape = spec.shape;
    shape.groups = std::max<std::int64_t>(std::min(shape.in_channels, shape.out_channels) / size,
                                          random.between(2, 5));
    shape.in_channels = shape.out_channels = shape.groups * size;
  }
  const auto last = [&] { return random.one_in(4) ? Layout::kPaddedLast : Layout::kChannelsLast; };
  for (const Role role : {kOutput, kInputGrad, kOutputGrad}) spec.layouts[role] = last();
  if (!random.one_in(4)) spec.layouts[kInput] = last();
  if (seed % 6 == 2) {  // and here lanes of positions
    for (Axis& axis : spec.shape.axes) axis = {.image = axis.image};
    for (const Role role : {kInput, kOutput, kInputGrad, kOutputGrad})
      spec.layouts[role] = Layout::kChannelsFirst;
  }
  return ConvCase(spec).plan_maker("in_place(" + std::to_string(seed) + ")", plan_by({seed, true}));
}

bool is_in_place(const AnySweepPlan& sweep) {
  namespace solvers = specconv::conv::in_place;
  return sweep->solver == &solvers::kDense || sweep->solver == &solvers::kGrouped ||
         sweep->solver == &solvers::kPlanes || sweep->solver == &solvers::kDots;
}

}  // namespace conv_test

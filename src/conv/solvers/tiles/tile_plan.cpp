#include "conv/solvers/tiles/tile_plan.hpp"

namespace specconv::conv {

Tiling count_tiles(const Request& request, const Schedule& schedule, bool wraps) {
  const Sweep& sweep = request.sweep;
  Tiling tiling{};
  for (int a = 0; a < kAxes; ++a) {
    const SweepAxis& axis = sweep.axis[a];
    const Index size = schedule.tile[a];
    tiling.step[a] = wraps && size >= axis.whole_size() ? axis.extent : size - axis.taps + 1;
    tiling.tiles[a] = ceil_div(axis.extent, tiling.step[a]);
  }
  const auto packed_if = [&](Lanes lanes, Index count) {
    return schedule.lanes == lanes ? ceil_div(count, request.vector_lanes) : count;
  };
  tiling.bundles = packed_if(Lanes::kGroups, sweep.groups);
  tiling.source_vectors = packed_if(Lanes::kChannels, sweep.source.virtual_channels());
  tiling.destination_vectors = packed_if(Lanes::kChannels, sweep.destination.virtual_channels());
  return tiling;
}

Blocking make_blocking(const TilePlan& plan) {
  const Sweep& sweep = plan.request.sweep;
  const Schedule& schedule = plan.schedule;
  const Tiling& tiling = plan.tiling;
  Blocking blocking{};
  for (int a = 0; a < kAxes; ++a) {
    blocking.grid[a] = ceil_div(tiling.tiles[a], schedule.patch_tiles[a]);
  }
  blocking.patches = sweep.batch * sweep.classes() * product_of(blocking.grid);
  blocking.units = schedule.lanes == Lanes::kPatches
                       ? ceil_div(blocking.patches, plan.request.vector_lanes)
                       : blocking.patches;
  blocking.destination_slices = ceil_div(tiling.destination_vectors, schedule.slice_destinations);
  blocking.slices = ceil_div(tiling.bundles, schedule.slice_bundles) * blocking.destination_slices;
  return blocking;
}

void refit_tiles(SweepPlan& any) {
  auto& plan = static_cast<TilePlan&>(any);
  for (int a = 0; a < kAxes; ++a) {
    const SweepAxis& axis = plan.request.sweep.axis[a];
    const Index size = plan.schedule.tile[a];
    Index& step = plan.tiling.step[a];
    if (size < axis.whole_size()) step = lesser(step, size - axis.taps + 1);  // it cannot wrap
    plan.tiling.tiles[a] = ceil_div(axis.extent, step);
  }
  plan.blocking = make_blocking(plan);
}

bool slice_alike(const SweepPlan& a, const SweepPlan& b) {
  const auto layout = [](const SweepPlan& plan) {
    return static_cast<const TilePlan&>(plan).map.weight_layout;
  };
  return a.schedule.lanes == b.schedule.lanes &&
         a.schedule.slice_bundles == b.schedule.slice_bundles &&
         a.schedule.slice_destinations == b.schedule.slice_destinations &&
         a.prepared_bytes == b.prepared_bytes && layout(a) == layout(b);
}

bool slice_and_tile_alike(const SweepPlan& a, const SweepPlan& b) {
  bool alike = slice_alike(a, b);
  for (int i = 0; i < kAxes; ++i) alike = alike && a.schedule.tile[i] == b.schedule.tile[i];
  return alike;
}

Slice slice_at(const TilePlan& plan, Index number) {
  const Index across = plan.blocking.destination_slices;
  return {
      part_at(number / across, plan.schedule.slice_bundles, plan.tiling.bundles),
      part_at(number % across, plan.schedule.slice_destinations, plan.tiling.destination_vectors)};
}

}  // namespace specconv::conv

#include "conv/solvers/tiles/search.hpp"

#include <numeric>

#include "base/team.hpp"
#include "conv/solvers/tiles/work.hpp"

namespace specconv::conv {

bool suits(const Request& request, Lanes lanes) {
  const Index sources = request.sweep.source.virtual_channels();
  const Index destinations = request.sweep.destination.virtual_channels();
  if (request.vector_lanes == 1) return lanes == Lanes::kChannels;
  if (lanes == Lanes::kChannels) return greater(sources, destinations) > 1;
  return lesser(sources, destinations) < 2 * request.vector_lanes &&
         (lanes == Lanes::kPatches || request.sweep.groups > 1);
}

namespace {

// Grows the patch, rows first, while it has at most `most_tiles` and stays in the L1 cache.
void shape_patch(TilePlan& plan, Index most_tiles) {
  const Request& request = plan.request;
  const Tiling& tiling = plan.tiling;
  Schedule& schedule = plan.schedule;
  const Index most_points = static_cast<Index>(request.machine.l1_bytes * 2 / 3) /
                            (request.vector_lanes * request.sum_bytes);
  Index points = product_of(schedule.tile);
  for (int a = kAxes - 1; a >= 0; --a) {
    const Index across = points / schedule.tile[a];
    const Index fitting = (most_points / across - schedule.tile[a]) / tiling.step[a] + 1;
    const Index most = greater<Index>(lesser(fitting, most_tiles), 1);
    const Index tiles = ceil_div(tiling.tiles[a], ceil_div(tiling.tiles[a], most));
    schedule.patch_tiles[a] = tiles;
    points = across * ((tiles - 1) * tiling.step[a] + schedule.tile[a]);
    most_tiles /= tiles;
  }
}

}  // namespace

void shape_block(TilePlan& plan, Index patch_tiles, Index block_tiles) {
  shape_patch(plan, patch_tiles);
  plan.blocking = make_blocking(plan);
  const Index patches = block_tiles / product_of(plan.schedule.patch_tiles);
  plan.schedule.block_patches = plan.tiling.stacks_tiles ? lesser(patches, plan.blocking.units) : 1;
}

bool shape_finer_block(TilePlan& plan, Index block_tiles) {
  const Index workers = plan.schedule.workers, first = product_of(plan.schedule.patch_tiles);
  if (!are_many(workers) || !plan.tiling.stacks_tiles) return false;
  const double tiles = tiles_per_worker(plan) / real(plan.tiling.bundles);
  constexpr double kEvenEnough = 1.08;
  Index patch = first;
  while (patch > 1 && real(ceil_div(plan.blocking.units, workers) * patch) > kEvenEnough * tiles) {
    shape_block(plan, patch - ceil_div<Index>(patch, 4), block_tiles);
    patch = product_of(plan.schedule.patch_tiles);
  }
  return patch < first;
}

// The workers that have one slice would each need a gradient of their own.
Index parts_for_slices(const TilePlan& plan) {
  const Index workers = plan.schedule.workers, slices = plan.blocking.slices;
  if (plan.request.wants_gradient || !are_many(workers) || slices == 1) return 1;
  const Index parts =
      2 * slices <= workers ? workers / slices : workers / std::gcd(workers, slices);
  return lesser(parts, plan.blocking.units);
}

void add_least_overhead(const TilePlan& plan, Index most_tiles, WorkCounts& counts) {
  counts.add_barriers(1, plan.schedule.workers);
  if (most_tiles > 1) return;  // or else each tile is a patch, and is visited on its own
  const Tiling& tiling = plan.tiling;
  counts.add(kVisit,
             tiles_per_worker(plan) * real(tiling.source_vectors + tiling.destination_vectors));
}

bool shrink_slice(TilePlan& plan) {
  Schedule& schedule = plan.schedule;
  if (schedule.slice_bundles > 1) {
    schedule.slice_bundles = ceil_div<Index>(schedule.slice_bundles, 2);
    return true;
  }
  if (schedule.slice_destinations == 1) return false;
  const Index panel = plan.tiling.register_block.panel_columns;
  const Index half = ceil_div<Index>(schedule.slice_destinations, 2);
  schedule.slice_destinations = half > panel ? round_up(half, panel) : half;
  return true;
}

bool is_slice_small_enough(const TilePlan& plan) {
  const Schedule& schedule = plan.schedule;
  // Spare slices of whole bundles cost little, and let a fast worker take more.
  const Index wanted =
      schedule.workers * (schedule.slice_bundles > 1 && schedule.workers > 1 ? 8 : 1);
  return plan.blocking.slices >= wanted &&
         plan.map.weights.size + plan.map.gradient.size <=
             static_cast<Index>(plan.request.machine.l2_bytes / 4);
}

}  // namespace specconv::conv

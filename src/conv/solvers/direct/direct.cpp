// Direct convolution's plans: their tiles, workspace and work.
#include "conv/solvers/direct/direct.hpp"

#include "conv/solvers/tiles/memory.hpp"
#include "conv/solvers/tiles/search.hpp"
#include "conv/solvers/tiles/work.hpp"

namespace specconv::conv {
namespace {

// Cuts the axis evenly into tiles of up to 1, 2, 4, ... results. Near a model, only the limit
// that it was cut by and the next are tried.
TileSizes tile_sizes(const Sweep& sweep, int a, const SweepPlan* model) {
  const SweepAxis& axis = sweep.axis[a];
  const bool alone = sweep.axis[0].extent * sweep.axis[1].extent == 1;
  Index longest = alone ? 2048 : sweep.axis[0].extent > 1 && a < 2 ? 16 : 64;
  if (model != nullptr)
    longest = lesser(longest, 4 * static_cast<const TilePlan*>(model)->tiling.step[a] - 1);
  TileSizes sizes;
  for (Index most = 1; most <= longest && most < 2 * axis.extent; most *= 2) {
    const Index step = ceil_div(axis.extent, ceil_div(axis.extent, most));
    if (model != nullptr && sizes.count == 2) sizes.size[0] = sizes.size[--sizes.count];
    sizes.size[sizes.count++] = step + axis.taps - 1;
  }
  return sizes;
}

void search(const Solver& solver, const Request& request, Candidates& candidates) {
  TileSearch<DirectPlan> search(solver, request, candidates);
  for_each_tile_shape(
      [&](int axis) { return tile_sizes(request.sweep, axis, candidates.near_model()); },
      [&](const Index(&tile)[kAxes]) { search.try_tile(tile, 1); });
}

// The multiply-adds for each destination vector of a tile.
double terms_of(const TilePlan& plan) {
  return real(plan.sources()) * real(plan.tiling.filter_points) *
         real(product_of(plan.tiling.step));
}

WorkCounts count_work(const SweepPlan& any) {
  const auto& plan = static_cast<const DirectPlan&>(any);
  const Request& request = plan.request;
  const double taps = real(request.sweep.taps());
  const bool has_scalar_weights = plan.schedule.lanes == Lanes::kPatches;
  TileCounter counter(plan);
  WorkCounts& counts = counter.counts();

  counter.add_data_moves();
  const double weight_points = counter.add_weight_moves() * taps;
  counts.add(kStagedPoint, weight_points * 6);  // packing copies them one by one
  if (has_scalar_weights) counts.add(kElementMove, weight_points * real(request.vector_lanes));

  const double tiles = counter.destination_tiles();
  counts.add(kMultiplyAdd, tiles * products_of(request) * terms_of(plan));
  if (request.wants_gradient && has_scalar_weights) {
    counts.add(kLaneSum, 2 * tiles * real(plan.sources()) * taps);
  }
  counter.add_matrix_products(
      {counter.shares().product_runs * counter.shares().blocks, real(product_of(plan.tiling.step)),
       real(plan.sources()) * taps,
       plan.uses_stencil() ? kernels::stencil_loads_per_term(request.sweep.axis[2].taps) : 0,
       plan.schedule.lanes != Lanes::kChannels ? real(plan.map.source.size) : 0});
  counter.add_cache_misses(product_of(plan.schedule.tile));
  return counter.total();
}

}  // namespace

void DirectPlan::make_tiling() {
  tiling = count_tiles(request, schedule, false);
  tiling.filter_points = request.sweep.taps();
  tiling.parts = 1;
  tiling.operand_bytes = request.sum_bytes;
  tiling.register_block = with_kernels(request, [&](const auto& kernels) {
    return contractor_for(kernels.direct, schedule.lanes, false).block;
  });
}

WorkCounts DirectPlan::least_work() const {
  WorkCounts counts;
  counts.add(kMultiplyAdd, tiles_per_worker(*this) * real(tiling.destination_vectors) *
                               products_of(request) * terms_of(*this));
  return counts;
}

bool DirectPlan::uses_stencil() const {
  constexpr Index kLongestSum = 512;  // it sums a whole filter in one go
  const Index row_taps = request.sweep.axis[2].taps;
  return schedule.lanes == Lanes::kGroups && row_taps >= kernels::kNarrowestStencil &&
         row_taps <= kernels::kWidestStencil && tiling.step[2] >= kernels::kStencilRun &&
         request.sweep.taps() * tiling.source_vectors <= kLongestSum;
}

bool DirectPlan::map_memory(Index cap_bytes) {
  const Index positions = product_of(tiling.step);
  Mapper mapper(*this);
  if (mapper.is_far_over(cap_bytes, positions)) return false;
  const Index lanes = request.vector_lanes;
  const Index taps = tiling.filter_points;
  const Index destinations = schedule.slice_destinations;
  const bool has_scalar_weights = schedule.lanes == Lanes::kPatches;
  map.row_offsets = mapper.take(positions, sizeof(Index), false);
  map.depth_offsets = mapper.take(sources() * taps, sizeof(Index), false);

  // [panel][source][tap][destination]
  WeightLayout& layout = map.weight_layout;
  layout.panel_destinations = schedule.lanes == Lanes::kChannels
                                  ? lesser(destinations, tiling.register_block.panel_columns)
                                  : destinations;
  layout.destination_stride = has_scalar_weights ? 1 : lanes;
  layout.point_stride = layout.panel_destinations * layout.destination_stride;
  layout.source_stride = taps * layout.point_stride;
  layout.panel_stride = sources() * layout.source_stride;
  layout.bundle_stride = ceil_div(destinations, layout.panel_destinations) * layout.panel_stride;
  mapper.take_slice_and_patches();

  // The source is [vector][point], and the destination [position][vector].
  map.source_layout = {0, mapper.off_powers_of_two(map.patch_points * lanes), lanes};
  map.source =
      mapper.take(tiling.source_vectors * map.source_layout.vector_stride, request.sum_bytes, true);
  map.destination_layout = {0, lanes, mapper.off_powers_of_two(destinations * lanes)};
  map.destination =
      mapper.take(positions * map.destination_layout.point_stride, request.sum_bytes, true);
  mapper.take_stage(0);
  mapper.take_spare(positions);
  packed_filters = mapper.take(has_scalar_weights ? taps * lanes : 0, request.sum_bytes, true);
  return true;
}

constexpr Solver kDirect = {
    .name = "direct",
    .algorithm = SC_ALGORITHM_DIRECT,
    .is_automatic = true,
    .types = {.reads = kRealsAndBfloat16, .multiplies_in = kReals, .writes = kRealsAndBfloat16},
    .applies = applies_always,
    .search = search,
    .count_work = count_work,
    .routines = SPECCONV_ROUTINES(prepare_direct, run_direct),
    .has_epilogue = true,
    .prepare_alike = slice_alike,
    .refit = refit_tiles,
};
constinit const Solver kDirectInFloat32 = in_float32(kDirect);

}  // namespace specconv::conv

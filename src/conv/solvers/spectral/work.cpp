// The work that a spectral solver's plan counts.
#include "conv/solvers/tiles/work.hpp"

#include "conv/solvers/spectral/method.hpp"

namespace specconv::conv {
namespace {

// `count` transforms, of tiles that are all padding beyond `extent`.
void add_transforms(const SpectralPlan& plan, double count, const Index (&extent)[kAxes],
                    WorkCounts& counts) {
  const Request& request = plan.request;
  counts.add(kTile, count);
  // A pass covers only the lines that are not all padding.
  double points = count * real(product_of(extent));
  for (int a = kAxes - 1; a >= 0; --a) {
    const Index size = plan.schedule.tile[a];
    if (size == 1) continue;
    points *= real(size) / real(extent[a]);
    plan.method().count_pass(counts, points, size);
  }
  const double tile_bytes =
      real(product_of(plan.schedule.tile)) * real(request.vector_lanes * request.sum_bytes);
  counts.add(kTilePointPastL1, points * missing(2 * tile_bytes, request.machine.l1_bytes));
  counts.add(kTilePointPastL2, points * missing(4 * tile_bytes, request.machine.l2_bytes));
  if (plan.method().count_conversion != nullptr) plan.method().count_conversion(counts, points);
  if (plan.has_narrow_products()) counts.add(kStagedPoint, points / 2);
}

// For `count` destination vectors of one tile each.
void add_terms(const SpectralPlan& plan, double count, WorkCounts& counts) {
  plan.method().count_terms(
      counts, plan.term_cost() * count * real(plan.sources()) * real(plan.frequencies()),
      plan.tiling.stacks_tiles ? &plan.tiling.register_block : nullptr);
}

// In place, what lies between the two passes stays in registers.
void add_data_transforms(const SpectralPlan& plan, double sources, double destinations,
                         WorkCounts& counts) {
  if (plan.is_placed) {
    return plan.method().count_pass(counts, (sources + destinations) * real(plan.frequencies()),
                                    plan.schedule.tile[2]);
  }
  add_transforms(plan, sources, plan.schedule.tile, counts);
  add_transforms(plan, destinations, plan.tiling.step, counts);
}

void add_data_stages(const SpectralPlan& plan, TileCounter& counter) {
  const Sweep& sweep = plan.request.sweep;
  const Shares& shares = counter.shares();
  counter.add_data_moves(!plan.is_placed);
  add_data_transforms(plan, shares.source_visits * shares.unit_tiles,
                      shares.destination_visits * shares.unit_tiles * products_of(plan.request),
                      counter.counts());
  if (plan.is_placed || !plan.request.wants_destination) return;
  const double spreads = sweep.source.phases > 1 ? shares.source_visits
                         : sweep.destination.phases > 1
                             ? shares.destination_visits
                             : shares.destination_visits / shares.destinations;
  counter.counts().add(kMaskPoint, (shares.source_visits + spreads * log2_of(sweep.taps()) / 4) *
                                       real(plan.map.patch_points));
}

void add_weight_stages(const SpectralPlan& plan, TileCounter& counter) {
  const SweepAxis* axis = plan.request.sweep.axis;
  const double vectors = counter.add_weight_moves();
  if (plan.schedule.lanes == Lanes::kPatches) {
    const double scalars = real(plan.frequencies() * plan.tiling.parts);
    counter.counts().add(kSquareMove, vectors * scalars / real(plan.request.vector_lanes));
  }
  add_transforms(plan, vectors, {axis[0].taps, axis[1].taps, axis[2].taps}, counter.counts());
}

void add_rounding(const SpectralPlan& plan, TileCounter& counter) {
  constexpr double kPointsForVector = 4, kPointsForRow = 24, kPointsForWeights = 8;
  const Shares& shares = counter.shares();
  const Request& request = plan.request;
  const double parts = real(plan.tiling.parts), sources = real(plan.tiling.source_vectors);
  const double rows = shares.product_runs * shares.units * shares.unit_tiles;
  const double weight_vectors = real(plan.sources()) * shares.destinations * parts;
  double points = 0;
  if (request.wants_destination) {
    points += rows * (real(plan.int16_chunks) * (kPointsForRow + 2 * shares.destinations) +
                      parts * kPointsForVector * sources);
    if (!request.has_prepared_weights)
      points += kPointsForWeights * shares.weight_runs * weight_vectors;
  }
  if (request.wants_gradient && plan.rounds_gradient_of(plan.block_slots())) {
    // Both operands, and then each sum on its way back to float32.
    points += rows * parts * kPointsForVector * (sources + parts * shares.destinations) +
              2 * shares.product_runs * shares.blocks * weight_vectors;
  } else if (request.wants_gradient) {
    add_terms(plan, counter.destination_tiles(), counter.counts());
  }
  counter.counts().add(kStagedPoint, points * real(plan.frequencies()));
}

void add_products(const SpectralPlan& plan, TileCounter& counter) {
  const Shares& shares = counter.shares();
  const double tiles = counter.destination_tiles();
  const double frequencies = real(plan.frequencies());
  const double products = products_of(plan.request);
  add_terms(plan, tiles * products, counter.counts());
  if (plan.int16() != nullptr) add_rounding(plan, counter);
  if (plan.tiling.stacks_tiles) {
    return counter.add_matrix_products({shares.product_runs * shares.blocks * frequencies,
                                        shares.units * shares.unit_tiles / shares.blocks,
                                        real(plan.sources()), 0, 0});
  }
  counter.counts().add(kSumStore, tiles * frequencies * products);
  if (plan.request.wants_gradient && plan.schedule.lanes == Lanes::kPatches) {
    counter.counts().add(kLaneSum,
                         tiles * real(plan.sources()) * frequencies * real(plan.tiling.parts));
  }
}

}  // namespace

WorkCounts SpectralPlan::least_work() const {
  const double tiles = tiles_per_worker(*this);
  const double destination_tiles = tiles * real(tiling.destination_vectors) * products_of(request);
  WorkCounts counts;
  add_data_transforms(*this, tiles * real(tiling.source_vectors), destination_tiles, counts);
  add_terms(*this, destination_tiles, counts);
  return counts;
}

WorkCounts count_spectral_work(const SweepPlan& plan) {
  const auto& spectral = static_cast<const SpectralPlan&>(plan);
  TileCounter counter(spectral);
  add_data_stages(spectral, counter);
  add_weight_stages(spectral, counter);
  add_products(spectral, counter);
  counter.add_cache_misses(spectral.frequencies() * spectral.tiling.parts);
  return counter.total();
}

}  // namespace specconv::conv

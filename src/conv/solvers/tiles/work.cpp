#include "conv/solvers/tiles/work.hpp"

#include "conv/planning/candidates.hpp"

namespace specconv::conv {

Shares::Shares(const TilePlan& plan) {
  const Schedule& schedule = plan.schedule;
  const Tiling& tiling = plan.tiling;
  const Blocking& blocking = plan.blocking;
  // The part of `count` equal jobs that falls to the busiest worker, if that loop is shared.
  const auto share = [&](Sharing loop, Index count) {
    if (schedule.sharing != loop || count == 0) return 1.0;
    return real(ceil_div<Index>(count, schedule.workers)) / real(count);
  };
  const double balance =
      share(Sharing::kSlices, blocking.slices * schedule.parts) * real(schedule.parts);
  slices = real(blocking.slices) * balance;
  destinations = real(tiling.destination_vectors) / real(blocking.destination_slices);
  bundle_runs = real(tiling.bundles * blocking.destination_slices) * balance;
  if (schedule.sharing == Sharing::kSlices &&
      blocking.slices * schedule.parts <= schedule.workers) {
    destinations = real(schedule.slice_destinations);
    bundle_runs = real(schedule.slice_bundles);
  }
  blocks = real(plan.blocks_per_worker());
  units = real(plan.units_per_worker());
  block_units = lesser(plan.units_per_worker(), schedule.block_patches);
  unit_tiles = 1;
  for (int a = 0; a < kAxes; ++a) {
    patch_tiles[a] = schedule.lanes == Lanes::kPatches
                         ? real(schedule.patch_tiles[a])
                         : real(tiling.tiles[a]) / real(blocking.grid[a]);
    unit_tiles *= patch_tiles[a];
  }
  const double source_repeats = lesser(slices, real(blocking.destination_slices));
  source_visits = bundle_runs * units * real(tiling.source_vectors) /
                  (plan.keeps_source() ? source_repeats : 1) *
                  share(Sharing::kStages, block_units * tiling.source_vectors);
  destination_visits = bundle_runs * units * destinations *
                       share(Sharing::kStages, block_units * schedule.slice_destinations);
  product_runs =
      bundle_runs * share(Sharing::kStages, tiling.filter_points * plan.frequency_pieces());
  weight_runs = bundle_runs / (schedule.sharing != Sharing::kSlices ? schedule.workers : 1);
}

double tiles_per_worker(const TilePlan& plan) {
  const Sweep& sweep = plan.request.sweep;
  const double tiles = real(sweep.batch * sweep.classes()) * real(product_of(plan.tiling.tiles)) *
                       real(plan.tiling.bundles) / plan.schedule.workers;
  return plan.schedule.lanes == Lanes::kPatches ? tiles / real(plan.request.vector_lanes) : tiles;
}

void TileCounter::add_moves(double visits, const Side& side, const TensorLayout& layout,
                            bool is_source, bool is_staged) {
  double extent[kAxes];
  double real_points = 1;
  for (int a = 0; a < kAxes; ++a) {
    const Index overlap = is_source ? schedule_.tile[a] - tiling_.step[a] : 0;
    extent[a] = shares_.patch_tiles[a] * real(tiling_.step[a]) + real(overlap);
    const double filled = real(ceil_div(side.axis[a].size, side.axis[a].step));
    real_points *= lesser(extent[a], filled);
  }
  const Index lanes = request_.vector_lanes;
  Index lane_stride = layout.stride[1];
  Index used_lanes = lesser(lanes, side.virtual_channels());
  bool ragged = side.phases > 1 && side.channels % lanes != 0;
  if (schedule_.lanes == Lanes::kGroups) {
    lane_stride *= side.channels;
    used_lanes = lesser(lanes, request_.sweep.groups);
    ragged = false;
  } else if (schedule_.lanes == Lanes::kPatches) {
    lane_stride = layout.stride[0];
    used_lanes = lesser(lanes, plan_.blocking.patches);
    ragged = request_.sweep.batch % lanes != 0 && plan_.blocking.patches > request_.sweep.batch;
  }
  const double points = extent[0] * extent[1] * extent[2];
  if (is_staged) {
    add(ragged ? kRaggedVisit : kVisit, visits);
    add(kStagedPoint, visits * points);
  }
  const Index row_step = side.axis[2].step * layout.stride[4];
  if (!is_staged) {
    add(kTile, visits / (is_source ? real(tiling_.source_vectors) : shares_.destinations));
  } else if (lane_stride == 1 && !ragged) {
    add(kVectorMove, visits * real_points);
  } else if (row_step >= 1 && row_step <= request_.longest_transposed_step) {
    const Index row = static_cast<Index>(extent[2]);
    const double squares = real(ceil_div(row * row_step, lanes)) * real(lanes * lanes) / 256;
    add(kSquareMove, visits * (ragged ? 1.5 * points : real_points) / extent[2] * squares);
  } else {
    add(kElementMove, visits * real_points * real(used_lanes));
  }
  const Index element_bytes = request_.source.element_bytes();
  const sc_machine& machine = request_.machine;
  const double tensor_bytes = real(layout.elements() * element_bytes);
  const double lines = visits * real_points * real(used_lanes * element_bytes) / kCacheLineBytes;
  const double missed_lines =
      lines * missing(3 * tensor_bytes / schedule_.workers, machine.l2_bytes);
  add(kTensorLine, missed_lines);

  // Short runs waste what the CPU fetches beside them. A large block outruns the lookahead.
  double channels = real(side.channels * (schedule_.lanes == Lanes::kGroups ? lanes : 1));
  if (!is_source) channels *= shares_.destinations / real(tiling_.destination_vectors);
  channels = lesser(channels * real(schedule_.slice_bundles), real(layout.size[1]));
  const bool has_whole_rows = extent[2] >= real(side.axis[2].size);
  double run = extent[2] * (has_whole_rows ? extent[1] : 1);
  if (layout.stride[1] == 1 && layout.size[1] > 1) {
    run = channels * (channels < real(layout.size[1]) ? 1 : run);
  }
  add(kTensorRun, missed_lines * kCacheLineBytes / (run * real(element_bytes)));
  const double block_bytes = real(shares_.block_units * element_bytes) * real_points * channels *
                             real(schedule_.lanes == Lanes::kPatches ? used_lanes : 1);
  const bool staged = schedule_.sharing == Sharing::kStages;
  add(kUnfetchedTensorLine,
      missed_lines * (staged ? 1 : missing(4 * block_bytes, machine.l2_bytes)));
  add(kTensorLinePastL3, lines * missing(3 * tensor_bytes, machine.l3_bytes));
}

void TileCounter::add_data_moves(bool are_staged) {
  const Sweep& sweep = request_.sweep;
  add_moves(shares_.source_visits, sweep.source, request_.source, true, are_staged);
  if (request_.wants_gradient) {
    add_moves(shares_.destination_visits, sweep.destination, request_.cotangent, false, are_staged);
  }
  if (request_.wants_destination) {
    add_moves(shares_.destination_visits, sweep.destination, request_.destination, false,
              are_staged);
  }
}

double TileCounter::add_weight_moves() {
  const double stages = real(int{request_.wants_destination && !request_.has_prepared_weights} +
                             int{request_.wants_gradient});
  double vectors = shares_.weight_runs * real(plan_.sources()) * shares_.destinations;
  if (schedule_.lanes == Lanes::kPatches) {
    vectors = greater(vectors / real(request_.vector_lanes), shares_.slices);
  }
  vectors *= stages;
  const double points = vectors * real(request_.sweep.taps());
  add(kWeightVector, vectors / real(plan_.map.weight_run));
  add(kSquareMove, points / 16);
  add(kStagedPoint, points * 2);
  add(kTensorLine,
      points * real(request_.vector_lanes * request_.source.element_bytes()) / kCacheLineBytes);
  add_barriers(stages);
  return vectors;
}

void TileCounter::add_barriers(double weight_stages) {
  if (schedule_.sharing == Sharing::kSlices) return counts_.add_barriers(1, schedule_.workers);
  const double of_blocks =
      schedule_.sharing == Sharing::kStages
          ? shares_.bundle_runs * shares_.blocks * (1 + 2 * products_of(request_))
          : shares_.slices;
  counts_.add_barriers(of_blocks + shares_.slices * weight_stages, schedule_.workers);
}

// A register block of r rows and c columns loads r + c operands for r * c terms.
void TileCounter::add_contraction(const MatrixProducts& products, double rows, double depth) {
  const kernels::RegisterBlock& block = tiling_.register_block;
  const double columns = lesser(shares_.destinations, real(block.panel_columns));
  const double block_rows =
      lesser(rows, real(block.rows_for(lesser(schedule_.slice_destinations, block.panel_columns))));
  const double sums = products.runs * rows * shares_.destinations;
  const double loads_per_term =
      products.loads_per_term > 0 ? products.loads_per_term : 1 / columns + 1 / block_rows;
  const double loads = sums * depth * plan_.term_cost() *
                       real(plan_.has_narrow_products() ? 1 : tiling_.parts) * loads_per_term;
  add(kContraction, products.runs);
  add(kSumStore, sums * real(tiling_.parts));
  add(kOperandLoad, loads);
  add(kOperandLoadPastL1, loads * missing(products.streamed_bytes, request_.machine.l1_bytes));
}

void TileCounter::add_matrix_products(const MatrixProducts& products) {
  if (request_.wants_destination) add_contraction(products, products.rows, products.depth);
  if (request_.wants_gradient) add_contraction(products, products.depth, products.rows);
}

void TileCounter::add_traffic(Work past_l2, double bytes, double own_distance,
                              double shared_distance) {
  const double lines = bytes / kCacheLineBytes;
  add(past_l2, lines * missing(own_distance, request_.machine.l2_bytes));
  add(static_cast<Work>(past_l2 + 1), lines * missing(shared_distance, request_.machine.l3_bytes));
}

void TileCounter::add_cache_misses(Index tile_vectors) {
  const MemoryMap& map = plan_.map;
  const double products = products_of(request_);
  const double workers = schedule_.workers;
  const bool staged = schedule_.sharing == Sharing::kStages;
  const double bundles = real(schedule_.slice_bundles);
  const double tiles = shares_.units * shares_.unit_tiles;
  const double filled = tiles / shares_.blocks / real(plan_.block_slots());
  const double block = real(map.source.size + map.destination.size) * filled;
  const double slice = real(map.weights.size + map.gradient.size);
  const double own = (block + slice / bundles) / (staged ? workers : 1);
  const double own_slice = (block + slice) / (staged ? workers : 1);
  const double all = real(plan_.workspace_bytes - map.idle_bytes);

  // Stacked tiles are written a line at a time, far apart. Products stream their lines.
  const double tile_bytes =
      real(tile_vectors) * real(request_.vector_lanes * tiling_.operand_bytes);
  // The size of a cotangent's tile and a destination's, in source tiles. Sums are never narrow.
  const double result_tiles =
      real(request_.wants_gradient) +
      real(request_.wants_destination * request_.sum_bytes / tiling_.operand_bytes);
  const double moved = (shares_.source_visits + shares_.destination_visits * result_tiles) *
                       shares_.unit_tiles * tile_bytes;
  const double streamed =
      shares_.product_runs * tiles * tile_bytes *
      (products * real(tiling_.source_vectors) + result_tiles * shares_.destinations);
  add_traffic(tiling_.stacks_tiles ? kSpectrumLinePastL2 : kStreamedLinePastL2, moved, own, all);
  add_traffic(kStreamedLinePastL2, streamed, own, all);
  // In stages, each prepared weight has one reader and no writer.
  const bool owns_weights = schedule_.sharing == Sharing::kSlices ||
                            (staged && request_.has_prepared_weights && !request_.wants_gradient);
  const double crossing =
      (staged ? moved : 0) + (owns_weights ? 0 : shares_.weight_runs * slice / bundles);
  add(kCrossingLine, crossing * (1 - 1 / workers) / kCacheLineBytes);

  const double runs = shares_.product_runs;
  const double passes = tiling_.stacks_tiles ? shares_.blocks : tiles;
  // A complex weight in int16 takes two pairs, and so as much room as in float32.
  const bool are_halved = plan_.int16() != nullptr && tiling_.parts == 1;
  const double weight_bytes = real(map.weights.size) / bundles / (are_halved ? 2 : 1);
  const double gradient_bytes = real(map.gradient.size) / bundles;
  if (request_.has_prepared_weights) {
    // Other layers have run since they were last read.
    add_traffic(kWeightLinePastL2, runs * weight_bytes, kNever, real(plan_.prepared_bytes) + all);
    add_traffic(kWeightLinePastL2, runs * (passes - 1) * weight_bytes, own_slice, all);
  } else {
    add_traffic(kWeightLinePastL2, runs * passes * weight_bytes, own_slice, all);
    add_traffic(kSpectrumLinePastL2, shares_.weight_runs * weight_bytes, own_slice, all);
  }
  const double sums = schedule_.sharing == Sharing::kBlocks ? workers - 1 : 0;
  add_traffic(kGradientLinePastL2,
              (runs * passes + shares_.weight_runs * 2 * sums) * gradient_bytes, own_slice, all);
  add_traffic(kSpectrumLinePastL2, shares_.weight_runs * gradient_bytes, own_slice, all);
}

WorkCounts TileCounter::total() const {
  if (schedule_.workers == 1) return counts_;
  const bool blocks_move = schedule_.sharing == Sharing::kBlocks && !request_.wants_gradient;
  const double movable = schedule_.sharing == Sharing::kSlices ? shares_.slices
                         : blocks_move                         ? shares_.blocks
                                                               : 1;
  WorkCounts counts = counts_;
  for (double& count : counts.of) count *= straggler_factor(movable);
  return counts;
}

}  // namespace specconv::conv

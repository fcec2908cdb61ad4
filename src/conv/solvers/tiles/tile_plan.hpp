// The plan of any solver that copies a sweep's tiles into its workspace, and works on them there.
#pragma once

#include "conv/solver.hpp"

namespace specconv::conv {

// These follow from the solver, the lanes and the tile alone.
struct Tiling {
  Index step[kAxes];   // destination points of a tile
  Index tiles[kAxes];  // in one image
  // A bundle is a group or, under Lanes::kGroups, a vector of groups. The rest are per bundle.
  Index bundles;
  Index source_vectors;
  Index destination_vectors;
  // A filter is the weights between one source and one destination channel. Ready for the product,
  // it has `filter_points` points (taps or frequencies) of `parts` values.
  Index filter_points;
  Index parts;
  Index operand_bytes;  // of one such value
  kernels::RegisterBlock register_block;
  bool stacks_tiles;  // a block has many, as the rows of a matrix product
};

struct Blocking {
  Index grid[kAxes];  // patches in one image
  Index patches;      // in all
  Index units;        // patches, or vectors of them
  Index destination_slices;
  Index slices;
};

// A box of tiles in one class of one sample.
struct Patch {
  Index sample;
  Index interleave[kAxes];  // the class
  Index origin[kAxes];      // the first destination index
  Index tiles[kAxes];
  Index first_slot;  // of its tiles within the block
};

// A block's operands or sums, in elements. A slot is a tile's place in the block.
struct BlockLayout {
  Index slot_stride;
  Index vector_stride;
  Index point_stride;
};

// A slice's filters, or their gradient, in elements.
struct WeightLayout {
  Index bundle_stride;
  Index source_stride;
  Index panel_destinations;
  Index panel_stride;
  Index destination_stride;  // within a panel
  Index point_stride;

  bool operator==(const WeightLayout&) const = default;

  Index offset(Index bundle, Index source, Index destination) const {
    return bundle * bundle_stride + source * source_stride +
           destination / panel_destinations * panel_stride +
           destination % panel_destinations * destination_stride;
  }
};

// A part of the workspace: one copy for each worker, or a single one that all share.
struct Region {
  Index offset;  // in bytes, as is the size of a copy
  Index size;
  bool per_worker;

  template <class T>
  T* of(std::byte* workspace, int worker = 0) const {
    return reinterpret_cast<T*>(workspace + offset + (per_worker ? worker * size : 0));
  }
};

struct MemoryMap {
  BlockLayout source_layout;
  BlockLayout destination_layout;  // the cotangent's too
  WeightLayout weight_layout;
  Index patch_points;  // in the source of a whole patch
  Index gradient_run;  // blocks that are summed apart, before they join the gradient
  Index weight_run;    // source channels whose filters are staged at once

  Region row_offsets, depth_offsets;           // of the matrix product
  Region weights, gradient, partial_gradient;  // of a slice
  Region patches, source, destination;         // of a block
  Region stage;                                // between a tensor and the above
  Region spare;                                // the guards' own stage
  Index idle_bytes;                            // that ordinary data hardly touches
};

struct TilePlan : SweepPlan {
  Tiling tiling;
  Blocking blocking;
  MemoryMap map;

  Index sources() const { return request.sweep.source.virtual_channels(); }
  Index block_slots() const { return schedule.block_patches * product_of(schedule.patch_tiles); }

  Index units_per_worker() const {
    return ceil_div(blocking.units,
                    schedule.sharing == Sharing::kBlocks ? schedule.workers : schedule.parts);
  }
  Index blocks_per_worker() const { return ceil_div(units_per_worker(), schedule.block_patches); }
  // For all of the units, or for one part's.
  Index block_count(Index units) const {
    const Index owners = schedule.sharing == Sharing::kBlocks ? schedule.workers : 1;
    return lesser(blocks_per_worker() * owners, units);
  }
  // Where workers share a product and its frequencies do not divide evenly, they share its panels
  // too.
  Index frequency_pieces() const {
    if (schedule.sharing != Sharing::kStages || tiling.filter_points % schedule.workers == 0)
      return 1;
    return ceil_div(schedule.slice_destinations, tiling.register_block.panel_columns);
  }

  // A source that is a single block stays loaded from one slice of a bundle to the next.
  bool keeps_source() const { return schedule.slice_bundles == 1 && blocks_per_worker() == 1; }
};

// The tiling's steps and counts. With `wraps`, a tile that covers an axis wraps onto its padding.
Tiling count_tiles(const Request& request, const Schedule& schedule, bool wraps);

Blocking make_blocking(const TilePlan& plan);

// A Solver::refit.
void refit_tiles(SweepPlan& any);

// A Solver::prepare_alike, for filters that do not depend on the tile, and for those that do.
bool slice_alike(const SweepPlan& a, const SweepPlan& b);
bool slice_and_tile_alike(const SweepPlan& a, const SweepPlan& b);

// The weights that are held at once.
struct Slice {
  Range bundles;
  Range destinations;
};

Slice slice_at(const TilePlan& plan, Index number);

}  // namespace specconv::conv

// The schedules of a tiled solver. Each level sets some of the plan's schedule and calls the next:
// tiles, lanes, blocks, slices, and the loop that workers share.
#pragma once

#include <initializer_list>

#include "conv/planning/candidates.hpp"
#include "conv/solvers/tiles/tile_plan.hpp"

namespace specconv::conv {

// The sizes that are worth trying along one axis.
struct TileSizes {
  static constexpr int kMost = 16;
  Index size[kMost];
  int count = 0;

  const Index* begin() const { return size; }
  const Index* end() const { return size + count; }
};

// Calls body(tile) for each combination of the sizes that sizes_of(axis) gives.
template <class SizesOf, class Body>
void for_each_tile_shape(const SizesOf& sizes_of, const Body& body) {
  const TileSizes sizes[kAxes] = {sizes_of(0), sizes_of(1), sizes_of(2)};
  for (const Index depth : sizes[0]) {
    for (const Index height : sizes[1]) {
      for (const Index width : sizes[2]) {
        const Index tile[kAxes] = {depth, height, width};
        body(tile);
      }
    }
  }
}

bool suits(const Request& request, Lanes lanes);

// Sets the patch and the block, which have up to so many tiles.
void shape_block(TilePlan& plan, Index patch_tiles, Index block_tiles);

// Makes the patches smaller, if there are too few to deal evenly to many workers. Fails otherwise.
bool shape_finer_block(TilePlan& plan, Index block_tiles);

// How to cut the units, so that workers can share those and the slices at once.
Index parts_for_slices(const TilePlan& plan);

// What plans with these tiles do beside their arithmetic, however they are blocked.
void add_least_overhead(const TilePlan& plan, Index most_tiles, WorkCounts& counts);

// Halves the slice. Fails if it is a single vector already.
bool shrink_slice(TilePlan& plan);

// Whether the slice fits the cache, and every worker gets one.
bool is_slice_small_enough(const TilePlan& plan);

// `Plan` derives from TilePlan, and adds:
//   void make_tiling()                  from the schedule's tile and lanes
//   WorkCounts least_work() const       that no blocking of those tiles can beat
//   bool map_memory(Index cap_bytes)    from the whole schedule; fails if far over the cap
template <class Plan>
class TileSearch {
 public:
  TileSearch(const Solver& solver, const Request& request, Candidates& candidates)
      : candidates_(candidates) {
    plan_.start(solver, request);
    schedule_.workers = candidates.workers();
  }

  // For the choices that only its own solver knows of.
  Plan& plan() { return plan_; }

  // A block has up to `most_tiles`.
  void try_tile(const Index (&tile)[kAxes], Index most_tiles) {
    if (real(tile[0] * tile[1]) * real(tile[2]) > real(candidates_.cap_bytes())) return;
    for (int a = 0; a < kAxes; ++a) schedule_.tile[a] = tile[a];
    for (const Lanes lanes : {Lanes::kChannels, Lanes::kGroups, Lanes::kPatches}) {
      const SweepPlan* const model = candidates_.model();
      if (!suits(plan_.request, lanes) || (model != nullptr && model->schedule.lanes != lanes))
        continue;
      schedule_.lanes = lanes;
      plan_.make_tiling();
      WorkCounts least = plan_.least_work();
      if (!candidates_.wants(least)) continue;
      add_least_overhead(plan_, most_tiles, least);
      if (candidates_.could_win(least)) try_blocks(most_tiles);
    }
  }

 private:
  void try_blocks(Index most_tiles) {
    schedule_.slice_bundles = schedule_.slice_destinations = 1;
    // Near a model, blocks run from about half of its size to about twice.
    const auto* const near = static_cast<const TilePlan*>(candidates_.near_model());
    Index last_slots = 0;
    for (Index tiles = 1; tiles <= most_tiles; tiles = greater<Index>(2 * tiles, 8)) {
      if (near != nullptr && 2 * tiles < near->block_slots()) continue;
      if (near != nullptr && 2 * last_slots > 3 * near->block_slots()) return;
      shape_block(plan_, tiles, tiles);
      if (plan_.block_slots() == last_slots) continue;
      last_slots = plan_.block_slots();
      try_slices();
      if (shape_finer_block(plan_, tiles)) try_slices();
    }
  }

  void try_slices() {
    if (const SweepPlan* other = candidates_.model()) {
      schedule_.slice_bundles = lesser(other->schedule.slice_bundles, plan_.tiling.bundles);
      schedule_.slice_destinations =
          lesser(other->schedule.slice_destinations, plan_.tiling.destination_vectors);
      plan_.blocking = make_blocking(plan_);
      try_sharing();
      return;
    }
    schedule_.slice_bundles = plan_.tiling.bundles;
    schedule_.slice_destinations = plan_.tiling.destination_vectors;
    do {
      plan_.blocking = make_blocking(plan_);
      if (try_sharing() && is_slice_small_enough(plan_)) return;
    } while (shrink_slice(plan_));
  }

  bool try_sharing() {
    const bool several = schedule_.workers > 1;
    bool fits = false;
    if (several && plan_.blocking.slices > 1) fits |= offer(Sharing::kSlices);
    if (const Index parts = parts_for_slices(plan_); parts > 1)
      fits |= offer(Sharing::kSlices, parts);
    if (several && plan_.tiling.stacks_tiles) fits |= offer(Sharing::kStages);
    return offer(Sharing::kBlocks) || fits;
  }

  bool offer(Sharing sharing, Index parts = 1) {
    schedule_.parts = parts;
    schedule_.sharing = sharing;
    return plan_.map_memory(candidates_.cap_bytes()) && candidates_.offer(plan_);
  }

  Candidates& candidates_;
  Plan plan_{};
  Schedule& schedule_ = plan_.schedule;
};

}  // namespace specconv::conv

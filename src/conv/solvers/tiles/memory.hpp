// Lays out the parts of a workspace that every tiled solver has.
#pragma once

#include "conv/solvers/tiles/tile_plan.hpp"

namespace specconv::conv {

class Mapper {
 public:
  // Starts the plan's workspace afresh.
  explicit Mapper(TilePlan& plan);

  // A test in floating point, after which exact sizes cannot overflow. `tile_points` counts sums.
  bool is_far_over(Index cap_bytes, Index tile_points) const;

  // An odd number of cache lines, so that a walk with this stride uses every set of a cache.
  Index off_powers_of_two(Index elements) const;

  Region take(Index count, Index bytes_each, bool per_worker);

  // Takes memory that ordinary data hardly touches. An oblivious plan gets none.
  Region take_idle(Index count, Index bytes_each, bool per_worker);

  // The patches and the slice, once the solver has filled in the weights' layout.
  void take_slice_and_patches();

  // The stage holds a run of filters, or this many points if that is more.
  void take_stage(Index points);
  // The guards' own stage, of the same kind. Call it after take_stage().
  void take_spare(Index points);

  // Whether each worker has its own block.
  bool blocks_are_private() const { return plan_.schedule.sharing != Sharing::kStages; }

 private:
  void choose_gradient_run();

  TilePlan& plan_;
};

}  // namespace specconv::conv

// Which results have a marked point in their window. No threshold is involved, and the time taken
// does not depend on the masks.
#pragma once

#include "conv/solvers/tiles/footprint.hpp"

namespace specconv::conv {

inline constexpr kernels::LaneMask kEveryLane = 0xFFFF;

// Any lane not returned belongs to a short phase, which lacks its last tap along this axis.
kernels::LaneMask lanes_with_every_tap(const TilePlan& plan, const Side& side, Index vector,
                                       int axis);

class Reach {
 public:
  using LaneMask = kernels::LaneMask;
  using MergeAhead = decltype(kernels::ScreenKernels<float>::merge_ahead);

  // For marks that stand for all of a source's phases: they reach as far as the shortest does.
  static constexpr Index kAnyVector = -1;

  Reach() = default;
  // `planes` has room for two masks for each point of a patch.
  Reach(const TilePlan& plan, const PatchBox& source, LaneMask* planes, MergeAhead merge_ahead);

  // The masks may be those at scratch().
  void add(const LaneMask* masks, Index source_vector);
  LaneMask* scratch() const { return reached_; }

  // After the last add(): each result's reached lanes, at its place in the source's box.
  const LaneMask* of(Index destination_vector);

 private:
  void spread(LaneMask* masks, const Side& side, Index vector) const;

  const TilePlan* plan_;
  MergeAhead merge_ahead_;
  const PatchBox* box_;
  LaneMask* collected_;
  LaneMask* reached_;
  Index added_;
  Index reached_vector_;
};

}  // namespace specconv::conv

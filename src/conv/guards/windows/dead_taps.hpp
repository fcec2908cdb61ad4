// Finds the results of a unit whose window holds nonzero values only at dead taps.
#pragma once

#include "conv/guards/survey.hpp"
#include "conv/guards/windows/reach.hpp"

namespace specconv::conv {

// Each run of live taps strikes off the suspects that it gives a term. Ordinary data leaves none
// after the first run, and then the search ends.
class DeadTapSearch {
 public:
  // Both planes have a mask for each point of the source's box. The first marks the suspects.
  struct Planes {
    LaneMask *suspects, *scratch;
  };

  DeadTapSearch(const TilePlan& plan, const WeightFacts& facts, const PatchBox& source,
                Planes planes, Reach::MergeAhead merge_ahead)
      : plan_(plan), facts_(facts), box_(source), planes_(planes), merge_ahead_(merge_ahead) {}

  // For the nonzero points of one source vector. Returns whether any suspect is left.
  bool strike_off(const LaneMask* nonzero, Index source_vector, Index destination_vector) const;

 private:
  // `first` is the distance in the box from a result to the first of its taps in the run.
  bool strike_off_run(const LaneMask* nonzero, Index first, Index taps, LaneMask lanes) const;

  const TilePlan& plan_;
  const WeightFacts& facts_;
  const PatchBox& box_;
  Planes planes_;
  Reach::MergeAhead merge_ahead_;
};

}  // namespace specconv::conv

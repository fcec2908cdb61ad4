// A transform mixes all the values of a tile, but a result may depend on its own window alone. So
// source points are marked as they are loaded, one bit for each lane, and each mark is spread over
// the windows that hold it. This is the memory that takes.
#pragma once

#include "conv/solvers/tiles/memory.hpp"

namespace specconv::conv {

enum Mark {
  kNonzero,
  kLarge,    // within a band of the greatest magnitude that is transformed with it
  kDropped,  // left out, because an earlier band of larger values held it
  kOutlier,  // NaN in the first round, and huge in the round for those
  kNegative,
  kFractional,
  kStoredMarks,
  kPositive = kStoredMarks,  // follows from two of the others
  kMarks,
};

// What was noted about one source vector of a unit.
template <class T>
struct VectorSummary {
  kernels::LaneMask lanes[kStoredMarks];  // that may have each mark; if 0, skip its plane
  bool ends_run;                          // of the vectors that one worker loaded
  bool is_only_run;
  T peaks[kernels::kMaxLanes];  // the run's greatest magnitudes, if this ends it
};

template <class T>
struct UnitSummary {
  bool is_ordinary;           // so it has no other notes, and its results need no care
  kernels::LaneMask drowned;  // lanes with results that need a further band
  kernels::LaneMask active;   // in that band
  T ceilings[kernels::kMaxLanes];
};

// A plane has a mask for each point of a patch's source.
struct WindowMap {
  Region nonzero, other_marks, vectors, units;  // of a block
  Region reaches, counts;                       // of a worker
};

WindowMap map_windows(const TilePlan& plan, Mapper& mapper);

}  // namespace specconv::conv

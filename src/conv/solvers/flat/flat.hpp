// The FFT for large kernels and few channels. A tile of one channel is laid out row after row as a
// single line, whose consecutive points fill the lanes. What wraps from one row onto the next lands
// only on results that overlap-save drops, so only the line's length must suit the transform.
#pragma once

#include "conv/solver.hpp"
#include "conv/solvers/flat/jobs.hpp"

namespace specconv::conv::flat {

extern const Solver kFlatFft;

// How one axis is cut: its results into tiles, and its taps into parts.
struct Cut {
  Index size;  // of a tile of the source
  Index step;  // results in a tile
  Index tiles;
  Index part;  // taps
  Index parts;
};

// More products than this are summed in float64, or their error would grow.
inline constexpr Index kMostFloatProducts = 64;

inline constexpr int kResultMasks = 4;

// Offsets in bytes. Every line has room for float64.
struct FlatMemory {
  Index result_masks;
  Index scratch_mask;
  Index roots[2];  // in float32 and float64
  Index held_factors;
  Index lines;  // for each worker that has tiles of its own
  Index line_bytes;
  Index lines_each;
  Index bytes;  // for each worker that has jobs of its own
};

// Workers share the jobs (Sharing::kSlices), the tiles of a job (kBlocks) or the steps of a line.
struct FlatPlan : SweepPlan {
  bool exchanges_roles;  // then the tiles are cut from the factor
  bool holds_factors;    // transformed, for all pairs and parts of a job
  Cut cut[kAxes];
  Index length;
  FlatMemory memory;

  Index tiles() const { return cut[0].tiles * cut[1].tiles * cut[2].tiles; }
  Index parts() const { return cut[0].parts * cut[1].parts * cut[2].parts; }
  Index products() const { return count_jobs(request).pairs * parts(); }  // for a tile
  Index wide_lanes() const {
    return greater<Index>(request.vector_lanes * request.sum_bytes / 8, 1);
  }
};

template <class T>
void run_flat(const Run<T>& run);

}  // namespace specconv::conv::flat

// Direct convolution, for every problem. A tile is copied into the workspace, where it is a matrix
// whose rows are positions and whose depth is taps times channels.
#pragma once

#include "conv/solvers/tiles/tile_plan.hpp"

namespace specconv::conv {

extern const Solver kDirect, kDirectInFloat32;

struct DirectPlan : TilePlan {
  Region packed_filters;  // on their way to being scalars

  void make_tiling();
  WorkCounts least_work() const;
  bool map_memory(Index cap_bytes);

  // Whether it can slide along rows, which loads less than a matrix product.
  bool uses_stencil() const;
};

template <class T>
const kernels::Contractor<T>& contractor_for(const kernels::DirectKernels<T>& kernels, Lanes lanes,
                                             bool for_gradient) {
  if (lanes == Lanes::kChannels) return kernels.scalars_by_vectors;
  if (lanes == Lanes::kGroups) return kernels.vectors_by_vectors;
  return for_gradient ? kernels.vectors_by_vectors_to_scalars : kernels.vectors_by_scalars;
}

template <class T>
void prepare_direct(const Run<T>& run, std::byte* prepared);
template <class T>
void run_direct(const Run<T>& run);

}  // namespace specconv::conv

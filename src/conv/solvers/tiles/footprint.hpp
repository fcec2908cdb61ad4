// Which elements of a caller's tensor make up a vector's box: the bridge from a sweep's virtual
// coordinates to gather and scatter.
#pragma once

#include "conv/solvers/tiles/tile_plan.hpp"
#include "kernels/staging.hpp"

namespace specconv::conv {

// One patch or, under Lanes::kPatches, one for each lane.
struct Unit {
  const Patch* patches;
  Index count;

  const Patch& patch_in_lane(Index lane) const { return patches[count > 1 ? lane : 0]; }
};

struct Block {
  const Patch* patches;
  Index patch_count;
  Range units;
  Index slots;

  Unit unit(Index i) const { return {patches + i, patch_count / units.size()}; }
};

Patch patch_at(const TilePlan& plan, Index number);

// Lists the patches of a range of units in `storage`.
Block make_block(const TilePlan& plan, Range units, Patch* storage);

// The box of points that a unit's tiles read or write, packed with its last axis innermost.
struct PatchBox {
  Index extent[kAxes];

  Index points() const { return product_of(extent); }
  Index stride(int axis) const {
    return axis == 2 ? 1 : axis == 1 ? extent[2] : extent[2] * extent[1];
  }
};

inline PatchBox filter_box(const Sweep& sweep) {
  return {{sweep.axis[0].taps, sweep.axis[1].taps, sweep.axis[2].taps}};
}
PatchBox source_box(const TilePlan& plan, const Patch& patch);
PatchBox destination_box(const TilePlan& plan, const Patch& patch);

// One vector of one side of the sweep, in one unit.
struct DataVector {
  const Side& side;
  const TensorLayout& layout;
  Unit unit;
  Index bundle;
  Index vector;
};

// Sets only where the first lane lies in the tensor, and nothing about the buffer.
void locate_first_lane(const TilePlan& plan, const DataVector& data, const PatchBox& box,
                       kernels::Transfer& transfer);

// `point_stride` is the distance in the buffer, in elements, from one point of the box to the next.
void locate_data(const TilePlan& plan, const DataVector& data, const PatchBox& box,
                 Index point_stride, kernels::Transfer& transfer);

// The lanes in use for which this index along an axis of the transfer is not padding.
kernels::LaneMask lanes_inside(const kernels::Transfer& transfer, int axis, Index index);

// The real channel of a lane, and its virtual channel within the group.
struct LaneChannel {
  Index real;
  Index in_group;
};

Index lanes_in_use(const TilePlan& plan, const DataVector& data);
LaneChannel channel_in_lane(const TilePlan& plan, const DataVector& data, Index lane);

// Filters are staged a vector at a time, for `run` consecutive source channels.
struct FilterVector {
  struct Lane {
    Index group;
    Index source;  // virtual channels
    Index destination;
  };
  int lanes;
  Lane lane[kernels::kMaxLanes];
  Index run;
  Index offset[kernels::kMaxLanes];  // in the slice; only [0] unless they are scalars
};

Index count_filter_vectors(const TilePlan& plan, const Slice& slice);
void find_filter_vector(const TilePlan& plan, const Slice& slice, Index number,
                        FilterVector& filters);

// The buffer is [run][taps], not flipped.
void locate_filters(const TilePlan& plan, const TensorLayout& layout, const FilterVector& filters,
                    kernels::Transfer& transfer);

}  // namespace specconv::conv

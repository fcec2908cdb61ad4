// Direct convolution with no gather or scatter. It needs the destination's channels, or the
// cotangent's, side by side in memory. They are a product's columns, and:
//
//                       rows                       terms                      right operand
//   a destination       positions                  taps x source channels     packed weights
//   a weight gradient   taps x source channels     positions                  the cotangent
//
// A pointwise or linear layer is the case of one tap, and so of one region. In a narrow product, a
// term is as many channels, or positions, as fit in a lane.
#pragma once

#include "base/team.hpp"
#include "conv/solvers/in_place/cuts.hpp"
#include "conv/solvers/in_place/regions.hpp"
#include "conv/solvers/in_place/strips.hpp"
#include "kernels/in_place.hpp"

namespace specconv::conv::in_place {

// kDense has a matrix product for each group, and kGrouped several groups in a vector.
extern const Solver kDense;
extern const Solver kGrouped;
// The same, only for a destination in float32 from weights that are not prepared.
extern const Solver kDenseForward, kGroupedForward;
// For channels first, in planes.cpp.
extern const Solver kPlanes;
// For few destination channels, in dots.cpp.
extern const Solver kDots;

// The packed weights, or gradient sums, that a worker holds at once.
struct Slice {
  Range bundles;
  Range columns;   // of each bundle
  Range channels;  // of the source: all, unless for a gradient
};

// Within one worker's part of the workspace, in bytes. Weights are paired by way of `left`.
struct Buffers {
  Index slice, partial_sums, terms, left_rows, out_rows, positions, left, right, int16, end;
};

// A bundle is a group or, when vectors span groups, all of them.
struct Plan : SweepPlan {
  kernels::Spread spread;
  Index bundles;
  Index columns, channels;  // that one bundle writes, and that each column reads
  Index taps;
  bool has_channels_inside;  // in packed weights, channels change faster than taps
  bool wants_slides;         // a destination's windows, along the last axis
  Index panel_vectors, block_rows;
  Index slice_channels, terms_of_tap;
  Index channels_in_term, positions_in_term;  // both 1, unless the product is narrow
  Index slice_grid[3];                        // bundles, columns, channels
  Index job[kGridAxes];                       // the box of positions that a worker takes at once
  Index chunk_terms;                          // summed in registers; for a gradient, in positions
  Index staged_channels;                      // whose weights are paired at once
  bool has_long_sums;                         // a gradient's, which go through partial ones
  Strips left, right;                         // of a gradient's chunk
  Buffers buffers;

  static constexpr bool kCanSlide = kernels::Slide::kMostTaps > 0;
  bool slides() const { return kCanSlide && wants_slides; }

  Index panel_columns() const { return panel_vectors * request.vector_lanes; }
  Index slice_columns() const { return schedule.slice_destinations * request.vector_lanes; }
  Index slices() const { return slice_grid[0] * slice_grid[1] * slice_grid[2]; }
  Slice slice_at(Index number) const;
  Index jobs() const;
  Box job_at(Index number) const;  // of which a job has one of the schedule's parts
  Index job_rows() const { return ceil_div(job[0] * job[1] * job[2] * job[3], schedule.parts); }

  // A slice is [bundle][panel][tap and channel][column].
  Index panel_elements() const { return taps * terms_of_tap * panel_columns(); }
  Index bundle_elements() const { return slice_columns() / panel_columns() * panel_elements(); }
  Index slice_elements() const { return schedule.slice_bundles * bundle_elements(); }
  // Of a destination's sum. In int16, only a pointwise layer's has several.
  Index chunks(Index terms) const { return greater<Index>(ceil_div(terms, chunk_terms), 1); }
  Range chunk_at(Index number, Index terms) const {
    if (int16() == nullptr || chunks(terms) == 1) return share_of(terms, number, chunks(terms));
    const kernels::Int16Panel chunk = int16_panel(number);
    return {chunk.first_term(), chunk.first_term() + chunk.run};
  }
  kernels::Int16Panel int16_panel(Index chunk) const {
    return kernels::Int16Panel{panel_columns(), taps, channels}.chunk(chunk,
                                                                      chunks(taps * channels));
  }
  Index tap_stride() const { return panel_columns() * (has_channels_inside ? terms_of_tap : 1); }
  Index channel_stride() const { return panel_columns() * (has_channels_inside ? 1 : taps); }
};

// A gradient in int16 lists a window's taps on the stack.
inline constexpr Index kMostInt16GradientTaps = 49;

// A gradient's chunks are added to partial sums, and this many of those to the total.
inline constexpr Index kChunksInPartialSum = 512;

template <class T>
const kernels::PlacedKernel<T>& kernel_for(const kernels::Table<T>& table, const Request& request,
                                           kernels::Spread spread, sc_dtype product_type) {
  using kernels::Spread;
  if constexpr (std::is_same_v<T, float>) {
    if (const auto* narrow = request.narrow.of[product_type]) return narrow->placed_pairs;
    if (const auto* narrow = request.narrow.of[request.source.type]) {
      const auto* by_right =
          spread == Spread::kVector ? narrow->placed_depthwise : narrow->placed_members;
      return by_right[request.wants_gradient ? 1 : 0];
    }
  }
  if (spread == Spread::kScalar) return table.placed_dense;
  return spread == Spread::kVector ? table.placed_depthwise : table.placed_members;
}

WorkCounts count_work(const SweepPlan& plan);

template <class T>
void pack_weights(const Run<T>& run, std::byte* prepared);
template <class T>
void run_in_place(const Run<T>& run);
template <class T>
void run_destination(const Run<T>& run);

}  // namespace specconv::conv::in_place

// Contract of the kernels that multiply spectra, or for direct convolution the points themselves.
#pragma once

#include "base/arithmetic.hpp"
#include "kernels/transforms.hpp"

namespace specconv::kernels {

// A complex value's second part lies one vector after its first. Complex products conjugate their
// right operand. Polar operands are magnitude and angle in turns; sums of them are rectangular.

// out[r][c] (+)= sum over d of left[row_offsets[r] + depth_offsets[d]] * right[d][c].
// The two tables make one kernel serve every pass: exchanging them transposes the left operand,
// and with offsets of positions and taps the product is a direct convolution.
template <class T>
struct Contraction {
  const T* left;
  const Index* row_offsets;
  const Index* depth_offsets;
  // Columns are adjacent within each panel of RegisterBlock::panel_columns.
  const T* right;
  Index right_depth_stride;
  Index right_panel_stride;
  T* out;
  Index out_row_stride;
  Index out_panel_stride;
  Index rows;
  Index depth;  // at least 1
  Index columns;
  bool accumulate;
};

// A contraction sums in chunks, which keeps rounding error from growing with the depth.
inline constexpr Index kDepthChunk = 512;

// How a contraction uses the registers: what a cost model needs to count its operations.
struct RegisterBlock {
  Index panel_columns;
  Index sums;  // values that are summed at once
  Index most_rows;
  Index multiplications;  // in one term

  SPECCONV_INLINE constexpr Index rows_for(Index columns) const {
    return lesser(most_rows, sums / columns);
  }
};

template <class T>
struct Contractor {
  void (*run)(const Contraction<T>& contraction);
  RegisterBlock block;
};

// Products of one tile whose lanes are independent. Each spectrum is contiguous. The weights' are
// made of vectors or, when all lanes share them, of scalars whose two parts are adjacent.
struct LaneShape {
  Index sources;
  Index destinations;
  Index frequencies;
  Index spectrum_stride;  // between sources, and between destinations
  Index weight_stride;    // between destinations; a whole number of vectors
  Index weight_source_stride;
};

template <class T>
struct LaneProductKernels {
  // destination = sum over the sources of source * weights
  void (*multiply)(const LaneShape& shape, const T* source, const T* weights, T* destination);
  // gradient (+)= source * cotangent, summed over the lanes if they share the weights. Zeros fill
  // up the last vector of each such spectrum of scalars. The cotangent lies as a destination does.
  void (*correlate)(const LaneShape& shape, const T* source, const T* cotangent, T* gradient,
                    bool accumulate);
};

template <class T>
struct ProductKernels {
  Contractor<T> scalars_by_vectors;
  LaneProductKernels<T> own_weights;
  LaneProductKernels<T> shared_weights;
};

inline constexpr int kNarrowestStencil = 3;
inline constexpr int kWidestStencil = 7;
inline constexpr Index kStencilRun = 7;

// A run of results loads a row of the filter, and the source under both.
SPECCONV_INLINE constexpr double stencil_loads_per_term(Index taps) {
  return static_cast<double>(taps + kStencilRun + taps - 1) /
         static_cast<double>(kStencilRun * taps);
}

// Rows of one destination, by direct convolution with a filter in each lane. The tables are a
// Contraction's, row by row, and the source's points are adjacent vectors along a row. With p below
// rows * width, and t below filter_rows * the kernel's width:
//   filter: destination[p] = sum over t of source[point_offsets[p] + tap_offsets[t]] * weights[t]
//   correlate: weights[t] (+)= sum over p of the same source * destination[p]
template <class T>
struct Stencil {
  const T* source;
  const Index* point_offsets;
  const Index* tap_offsets;
  T* destination;  // or the cotangent
  Index point_stride;
  T* weights;  // or their gradient
  Index tap_stride;
  Index rows;
  Index width;  // at least kStencilRun
  Index filter_rows;
};

template <class T>
struct StencilKernels {
  void (*filter)(const Stencil<T>& stencil);
  void (*correlate)(const Stencil<T>& stencil, bool accumulate);
};

template <class T>
struct StencilTable {
  StencilKernels<T> by_width[kWidestStencil - kNarrowestStencil + 1];

  const StencilKernels<T>& of_width(Index taps) const { return by_width[taps - kNarrowestStencil]; }
};

// Real only. Each is named for its left and right operands.
template <class T>
struct DirectKernels {
  Contractor<T> scalars_by_vectors;
  Contractor<T> vectors_by_scalars;
  Contractor<T> vectors_by_vectors;
  Contractor<T> vectors_by_vectors_to_scalars;  // summed over the lanes
};

template <class T>
struct PolarKernels {
  ProductKernels<T> products;
  // In place. Angles are from -1/2 to 1/2, and that of zero is 0.
  void (*from_rectangular)(Spectrum<T> spectrum, Index frequencies);
};

}  // namespace specconv::kernels

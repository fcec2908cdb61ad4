// Every pass as one correlation over positions, cut into tiles:
//
//   destination[p] = sum over j of kernel[j] * source[origin + p + j]
//
// A stride or a dilation spaces a tensor's elements apart. The input gradient runs from the
// output's side with the kernel flipped. The weight gradient reads the destination and writes the
// kernel.
#pragma once

#include <array>

#include "conv/problem.hpp"
#include "cuda/kernels/layout.hpp"

namespace specconv::cuda {

using TileSize = std::array<int, kAxes>;  // in real points; the last is even

// The points of the first tile that are not padding.
Range filled_points(const Placement& axis);

struct CorrelationAxis {
  Placement source, kernel, destination;  // as one tile, of any size

  int window() const { return kernel.points; }
  int results() const { return destination.extent; }

  // A circular transform of this size covers the axis at once: the source wraps onto padding.
  int whole_size() const;

  bool is_trivial() const {
    return source.extent == 1 && kernel.extent == 1 && results() == 1 && source.origin == 0;
  }
};

struct Correlation {
  Correlation(const conv::Problem& problem, sc_passes one_pass);

  bool is_gradient() const { return pass == SC_PASS_WEIGHT_GRAD; }
  bool is_depthwise() const { return source_channels == 1 && destination_channels == 1; }

  sc_passes pass;
  sc_dtype dtype;
  int batch;
  int groups;
  int source_channels;  // of a group
  int destination_channels;
  conv::TensorLayout source, kernel, destination;
  CorrelationAxis axis[kAxes];
};

// What a run gives a pass. The operands that it reads are not written.
struct Operands {
  void* source;
  void* kernel;
  void* destination;
  const void* bias;
  OutlierMarks source_marks;
  OutlierMarks other_marks;  // of the kernel, or for its gradient the destination
};

// A correlation's three tensors as stacks of tiles. Walks are left with one lane.
struct Tiling {
  Tiling(const Correlation& correlation, const TileSize& tile_size);

  // For planning, which must come first: the sides count items in an int.
  static double count_items(const Correlation& correlation, const TileSize& tile_size);

  void attach(const Operands& operands);

  int items() const { return source.count.item; }
  int columns() const { return size[kAxes - 1] / 2; }
  int complex_points() const { return size[0] * size[1] * columns(); }

  TileSize size;
  Side source{}, kernel{}, destination{};
  NonzeroMaps nonzero{};
};

}  // namespace specconv::cuda

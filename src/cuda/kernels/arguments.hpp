// Each kernel is named by the struct that it takes. Its body is `run(block, arguments)`, in the
// header given beside it, and block.hpp says what a body may do.
#pragma once

#include <specconv/conv.h>

#include <type_traits>

#include "cuda/kernels/layout.hpp"

namespace specconv::cuda {

// depthwise.hpp. A block takes a bundle of channels, and a share of their items in rounds.
struct Depthwise {
  SharedTile tile;
  SharedMap shared;
  Side source, kernel, destination;
  Transform source_fft, kernel_fft, destination_fft;
  NonzeroMaps nonzero;
  Divisor bundles;
  Divisor bundle_channels;
  Divisor round_items;
  int block_items;
  bool polar;
};
struct DepthwiseCorrelation : Depthwise {};
struct DepthwiseGradient : Depthwise {};  // each share is a sample of `kernel`

// spectra.hpp. A block moves some planes of a box between a tensor and the workspace.
struct Transfer {
  Side side;
  Box box;
  Spectra spectra;
  NonzeroMaps nonzero;
  int block_planes;
};

// Whole tiles, through an FFT in shared memory.
struct TileTransfer : Transfer {
  SharedTile tile;
  SharedMap shared;
  Transform fft;
  Walk spectrum_walk;
};
struct TransformTiles : TileTransfer {};
struct InvertTiles : TileTransfer {};

// A segment of each tile, to or from cuFFT.
struct SegmentTransfer : Transfer {
  int size[kAxes];  // of the complex tile
  Divisor segments;
  int segment_points;
};
struct GatherTiles : SegmentTransfer {};
struct ScatterTiles : SegmentTransfer {};

// products.hpp. At each frequency and in each group, result[row][column] is the sum over depth of
// left[row][depth] * conj(right[column][depth]). Frequencies are adjacent, and strides in planes.
struct Multiply {
  struct Matrix {
    void* data;
    int group_stride;
    int stride[2];
  };
  static constexpr int kThreadColumns = 4;

  Matrix left, right, result;
  Divisor frequencies;
  Divisor rows;
  Divisor strips;  // of kThreadColumns
  int columns;
  int depth;
  int threads;
  bool polar;
  bool accumulates;
};

struct ToPolar {
  void* data;
  int points;
};

// A tensor element by element.
struct Elements {
  void* data;
  sc_dtype dtype;
  int size[2 + kAxes];
  std::int64_t stride[2 + kAxes];

  constexpr std::int64_t count() const {
    return std::int64_t{size[0]} * size[1] * size[2] * size[3] * size[4];
  }
};

// Input position = output position * stride + tap * dilation - padding.
struct Sliding {
  int stride[kAxes];
  int dilation[kAxes];
  int padding[kAxes];
  int input_size[kAxes];
  int output_size[kAxes];
};

// repair.hpp. Adds the terms that have an outlier as a factor.
struct Repair {
  sc_passes pass;
  Elements result;
  Elements image;   // what slides: the input, or for its gradient the output gradient
  Elements filter;  // the weight, or for its gradient the output gradient
  OutlierMarks image_marks, filter_marks;
  Sliding sliding;
  int group_inputs;
  int group_outputs;
  int blocks = 0;
};

// sums.hpp. Writes zero for each tap that only ever meets padding.
struct ClearIdleTaps {
  Elements result;  // the weight gradient
  Sliding sliding;
  int blocks = 0;
};

// sums.hpp. Adds up dense copies of `result`, in order.
struct AddShares {
  const float* shares;
  int count;
  Elements result;
  int blocks = 0;
};

// sums.hpp. A block sums `lanes` neighbouring channels over one share of the samples and one of the
// pixels. Its threads take those channels first, so that channels-last reads are coalesced.
struct SumChannels {
  Elements tensor;
  float* shares;
  int lanes;  // a power of two
  int bundles;
  int sample_shares;
  int pixel_shares;

  constexpr int share_count() const { return sample_shares * pixel_shares; }
};

template <class... Kernel>
struct KernelList {
  static constexpr int kCount = sizeof...(Kernel);

  template <class One>
  static constexpr int index_of() {
    static_assert((std::is_same_v<One, Kernel> || ...));
    constexpr bool kMatches[] = {std::is_same_v<One, Kernel>...};
    int index = 0;
    while (!kMatches[index]) ++index;
    return index;
  }
};

using Kernels =
    KernelList<DepthwiseCorrelation, DepthwiseGradient, TransformTiles, InvertTiles, GatherTiles,
               ScatterTiles, Multiply, ToPolar, Repair, ClearIdleTaps, AddShares, SumChannels>;

// What cudaLaunchKernel() takes, for the kernel at this index in the list.
const void* entry_point(int kernel);

}  // namespace specconv::cuda

// Contract of the kernels that move boxes between a caller's tensor and vectors in the workspace.
// They alone know about layouts, padding and what the lanes of a vector stand for.
#pragma once

#include <cstdint>

#include "base/arithmetic.hpp"

namespace specconv::kernels {

inline constexpr int kMaxLanes = 16;
using LaneMask = std::uint16_t;

// A box's axes are a run of channels, then depth, height and width.
inline constexpr int kBoxAxes = 4;

struct Box {
  Range axis[kBoxAxes];
};

// Point p of lane l is memory[offset[l] + p . memory_stride] if valid[l] contains p, and padding
// otherwise. Its place in the workspace is buffer[p . buffer_stride + l].
struct Transfer {
  Index extent[kBoxAxes];
  Index memory_stride[kBoxAxes];
  Index buffer_stride[kBoxAxes];
  int lanes;     // in use; the rest are padding
  bool uniform;  // valid[0] holds for every lane, and the other entries are not set
  Index offset[kMaxLanes];
  Box valid[kMaxLanes];  // within the extent; may be empty
};

template <class T>
struct Vectors {
  T* data;
  Index count;
  Index stride;  // in elements
};

// The type of the elements in `memory` is that of the table which holds the mover.
template <class T>
struct Mover {
  // Fills the whole extent of the buffer, with zeros for padding.
  void (*gather)(const Transfer& transfer, const void* memory, T* buffer);
  // Writes each valid point plus bias[lane]. It may write one twice. `bias` is a whole vector.
  void (*scatter)(const Transfer& transfer, const T* buffer, const T* bias, void* memory);
};

template <class T>
struct TransferKernels {
  int lanes;
  // Rows whose elements lie up to this far apart move through a transpose in registers.
  int longest_transposed_step;
  Mover<T> tensors;  // also between vectors and scalars within the workspace
};

}  // namespace specconv::kernels

// Contract of the kernel that samples an image at points which the data gives.
#pragma once

#include <specconv/conv.h>

#include "kernels/strided.hpp"

namespace specconv::kernels {

// With the meanings of ONNX's GridSample.
struct Sampling {
  enum Mode { kLinear, kNearest, kCubic };
  enum Padding { kZeros, kBorder, kReflection };

  Mode mode;
  Padding padding;
  bool aligns_corners;
};

// One sample's image, at some of its points. No coordinate can make it read outside the image. One
// that is NaN gives NaN, and so does an infinite one that is to be reflected.
template <class T>
struct SampledPoints {
  const T* image;
  int rank;                    // up to SC_MAX_RANK
  Index sizes[SC_MAX_RANK];    // none is 0. The last axis comes first, as in a point
  Index strides[SC_MAX_RANK];  // all offsets fit in an int
  Index channels, channel_stride, count;
  Matrix<const T> points;  // a row for each, with the image from -1 to 1
  // A row for each point. Its column stride and the channel stride are 1, or else its row stride.
  Matrix<T> out;
};

#define SPECCONV_DECLARE_KERNEL(isa, constant)                            \
  namespace isa {                                                         \
  template <class T>                                                      \
  void sample_points(const Sampling& how, const SampledPoints<T>& given); \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_KERNEL)
#undef SPECCONV_DECLARE_KERNEL

// For a set that is_built().
template <class T>
auto sampler_for(sc_isa isa) {
#define SPECCONV_FIND_KERNEL(name, constant) \
  if (isa == (constant)) return name::sample_points<T>;
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_KERNEL)
#undef SPECCONV_FIND_KERNEL
  __builtin_trap();
}

}  // namespace specconv::kernels

// Resizes a tensor one axis at a time, once a lowering has said where each result lies in it.
#pragma once

#include "ops/onnx/call.hpp"

namespace specconv::onnx {

enum class Kernel { kNearest, kLinear, kCubic };
enum class Rounding { kHalfDown, kHalfUp, kDown, kUp };

// How the elements around a place in the input make one result.
struct Filter {
  Kernel kernel = Kernel::kNearest;
  double cubic_a = -0.75;
  bool antialiases = false, excludes_outside = false;
};

struct ResizedAxis {
  // Where a result lies in the input. Null leaves the axis as it is.
  using Source = double (*)(const ResizedAxis& axis, std::int64_t position);

  std::int64_t from = 0, to = 0;  // its sizes before and after
  double scale = 1;
  Source source = nullptr;
  Rounding rounding = Rounding::kDown;  // for Kernel::kNearest
  float start = 0, end = 1;             // of a crop, as parts of the input
};

using ResizedAxes = ResizedAxis[kMaxRank];

// Resizes the call's first input.
Value& resample(Call& call, const Filter& filter, const ResizedAxes& axes);

}  // namespace specconv::onnx

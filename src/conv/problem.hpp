// A checked convolution problem. It always has three spatial axes; a 1-D or 2-D one leads with
// axes of size 1.
#pragma once

#include <specconv/conv.h>

#include "kernels/precision.hpp"
#include "kernels/transforms.hpp"

namespace specconv::conv {

using kernels::kAxes;

// A tensor's sizes or strides: two leading axes (samples and channels, or for a weight output and
// input channels), then the spatial ones.
inline constexpr int kTensorAxes = 2 + kAxes;

struct TensorLayout {
  Index size[kTensorAxes];
  Index stride[kTensorAxes];
  sc_dtype type = SC_FLOAT32;

  Index elements() const { return size[0] * size[1] * size[2] * size[3] * size[4]; }
  Index element_bytes() const { return bytes_of(type); }
  bool is_narrow() const { return element_bytes() < Index{sizeof(float)}; }
  // Of the default, Clang would make a call to memcmp, which the core may not import.
  bool operator==(const TensorLayout& other) const {
    bool all = type == other.type;
    for (int a = 0; a < kTensorAxes; ++a)
      all &= size[a] == other.size[a] && stride[a] == other.stride[a];
    return all;
  }
};

// Which of a sweep's tensors are known to be in L2 already, where a prefetch only wastes time.
struct Cached {
  bool source = false, destination = false;
};

// Input position = output position * stride + tap * dilation - padding.
struct Axis {
  Index input;
  Index output;
  Index taps;
  Index stride;
  Index dilation;
  Index padding;

  Index input_of(Index position, Index tap) const {
    return position * stride + tap * dilation - padding;
  }

  // The output positions at which a tap meets the image. With none, the size may be negative.
  Range outputs_of_tap(Index tap) const {
    const Index start = input_of(0, tap);
    return {greater<Index>(ceil_div(-start, stride), 0),
            lesser(ceil_div(input - start, stride), output)};
  }

  bool meets_image(Index tap) const { return outputs_of_tap(tap).size() > 0; }

  // Whether some taps may only ever meet padding.
  bool has_idle_taps() const { return stride > input || !meets_image(0) || !meets_image(taps - 1); }
};

// conv.h gives all tensors one type, but a graph may mix them.
struct TensorTypes {
  sc_dtype input, output, input_grad, output_grad;
  sc_dtype weights;  // with the bias, the scale, and their gradients
};

struct Problem {
  sc_dtype dtype;  // as in sc_conv_problem
  int rank;
  Index batch;
  Index groups;
  Index group_inputs;  // channels
  Index group_outputs;
  Axis axis[kAxes];
  TensorLayout input, weight, output;
  TensorLayout input_grad, weight_grad, output_grad;

  bool has_narrow_tensors() const {
    return input.is_narrow() || weight.is_narrow() || output.is_narrow() ||
           input_grad.is_narrow() || output_grad.is_narrow();
  }
};

sc_status read_problem(const sc_conv_problem* given, Problem& problem, sc_error* error);
void set_types(const TensorTypes& types, Problem& problem);

constexpr Index product_of(const Index (&sizes)[kAxes]) { return sizes[0] * sizes[1] * sizes[2]; }

}  // namespace specconv::conv

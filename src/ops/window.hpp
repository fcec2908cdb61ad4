// The window that convolution and pooling slide over an image.
#pragma once

#include "graph/node.hpp"

namespace specconv::ops {

struct Window {
  static constexpr int kAxes = 2;

  std::int64_t kernel[kAxes] = {1, 1};
  std::int64_t stride[kAxes] = {1, 1};
  std::int64_t dilation[kAxes] = {1, 1};
  std::int64_t padding[kAxes] = {0, 0};        // on both sides
  std::int64_t extra_padding[kAxes] = {0, 0};  // after the image

  static Window covering(const graph::Shape& input) { return {{input[2], input[3]}}; }

  // The places that the window takes along an axis; 0 if it does not fit.
  std::int64_t places(const graph::Shape& input, int axis) const;

  sc_status check_fit(const graph::Shape& input, int axis, const graph::Label& label,
                      sc_error* error) const;

  // Gives the node's output an image of the window's places on its first input.
  sc_status slide(const graph::Node& node, sc_error* error) const;
};

}  // namespace specconv::ops

#include "ops/window.hpp"

namespace specconv::ops {

std::int64_t Window::places(const graph::Shape& input, int axis) const {
  const std::int64_t reach = (kernel[axis] - 1) * dilation[axis] + 1;
  const std::int64_t room = input[2 + axis] + 2 * padding[axis] + extra_padding[axis] - reach;
  return room < 0 ? 0 : room / stride[axis] + 1;
}

sc_status Window::check_fit(const graph::Shape& input, int axis, const graph::Label& label,
                            sc_error* error) const {
  if (places(input, axis) > 0) return SC_OK;
  return label.failure(error, SC_INVALID_SHAPE)
         << "its " << ShapeText{kernel, kAxes} << " kernel does not fit in its input of "
         << input.sample_text();
}

sc_status Window::slide(const graph::Node& node, sc_error* error) const {
  const graph::Shape& input = node.input().shape;
  if (input.rank != 2 + kAxes) {
    return node.label.failure(error, SC_UNSUPPORTED)
           << "its input of " << input.sample_text() << " is not channels, height and width";
  }
  for (int axis = 0; axis < kAxes; ++axis) {
    SPECCONV_TRY(check_fit(input, axis, node.label, error));
    node.output().shape[2 + axis] = places(input, axis);
  }
  return SC_OK;
}

}  // namespace specconv::ops

// Where a pooling's windows meet one axis of the image.
#pragma once

#include "ops/primitives/primitives.hpp"

namespace specconv::ops {

struct PoolAxis {
  Window::Axis window = {};
  std::int64_t input = 1, output = 1;

  struct Taps {
    std::int64_t first_input, count, counted;
  };

  Taps taps_at(std::int64_t position, bool counts_padding) const {
    const std::int64_t start = position * window.stride - window.before;
    const auto taps_before = [&](std::int64_t edge) {
      return clamped<std::int64_t>(ceil_div(edge - start, window.dilation), 0, window.taps);
    };
    const std::int64_t first = taps_before(0), count = taps_before(input) - first;
    return {count > 0 ? start + first * window.dilation : 0, count,
            counts_padding ? taps_before(input + window.after) : count};
  }

  // Whether each element of the input lies in exactly one window.
  bool tiles_input() const {
    return window.stride == window.taps && window.reach() == window.taps &&
           output * window.taps >= window.before + input;
  }

  // How many positions from this one on have windows that are whole, or else 1.
  std::int64_t run_from(std::int64_t position) const {
    const std::int64_t start = position * window.stride - window.before;
    const std::int64_t room = input - window.reach() - start;
    return start < 0 || room < 0 ? 1 : lesser(room / window.stride + 1, output - position);
  }
};

}  // namespace specconv::ops

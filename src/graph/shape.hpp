// The sizes of a tensor.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "base/failure.hpp"

namespace specconv::graph {

inline constexpr int kMaxRank = 8;

// In ONNX's order, wherever its elements lie. An activation is samples, channels, then the image's
// axes.
struct Shape {
  int rank = 0;
  std::int64_t sizes[kMaxRank] = {};

  constexpr Shape() = default;
  constexpr Shape(std::initializer_list<std::int64_t> list) {
    for (const std::int64_t size : list) sizes[rank++] = size;
  }

  std::int64_t& operator[](int axis) { return sizes[axis]; }
  std::int64_t operator[](int axis) const { return sizes[axis]; }
  bool operator==(const Shape&) const = default;

  std::int64_t elements(int first_axis = 0) const {
    std::int64_t product = 1;
    for (int axis = first_axis; axis < rank; ++axis) product *= sizes[axis];
    return product;
  }

  std::int64_t samples() const { return sizes[0]; }
  std::int64_t channels() const { return sizes[1]; }
  std::int64_t pixels() const { return elements(2); }
  std::int64_t sample_elements() const { return elements(1); }

  ShapeText text() const { return {sizes, rank}; }
  ShapeText sample_text() const { return {sizes + 1, rank - 1}; }
};

}  // namespace specconv::graph

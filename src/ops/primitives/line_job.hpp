// Runs a LineJob over all lines of a tensor.
#pragma once

#include "kernels/axis.hpp"
#include "ops/primitives/loops.hpp"

namespace specconv::ops {

// The lines of one block of a nest, whose tensor of that number is this one.
inline kernels::Lines lines_of(const LoopNest::Block& block, int number, const Tensor& tensor,
                               std::int64_t step) {
  return {block.matrix(number, tensor), static_cast<Index>(step)};
}

// Each line runs along the axis of `shape`. It fills in the job's sizes and operands.
void run_lines(const Frame& frame, kernels::LineJob job, Shape shape, int axis,
               const MapTensors& tensors);

}  // namespace specconv::ops

// An image's values at points that the data gives. It has no gradient, and those points are
// addresses, so no oblivious plan holds one.
#pragma once

#include "graph/operator.hpp"
#include "kernels/sampling.hpp"

namespace specconv::ops {

// Its attributes are a kernels::Sampling. The second input is samples, points, coordinates, and the
// result is samples, channels, points.
extern const graph::Operator kGridSample;

}  // namespace specconv::ops

// Strided values as the tensors of an sc_conv_problem.
#pragma once

#include "conv/plan.hpp"
#include "ops/strided/operators.hpp"

namespace specconv::ops::strided {

sc_layout layout_of_image(const Conv& conv, const Value& image);
sc_layout layout_of_weights(const Value& weights);

// For a transposed convolution, the problem's input is `y` and its output is `x`.
sc_conv_problem problem_of(const Conv& conv, const Value& x, const Value& weights, const Value& y);

// For a convolution from `x` to `y`, whose gradient of `x` goes to `x_grad`.
conv::TensorTypes types_of(const Conv& conv, const Value& x, const Value& y, const Value& x_grad);

sc_conv_options options_for(const Node& node, const Conv& conv, const Target& target,
                            sc_passes passes);

// Of the plan's first pass.
sc_algorithm algorithm_of(const sc_conv_plan& plan);

}  // namespace specconv::ops::strided

// What a convolution and its gradient share: their values as a Convolver's job.
#pragma once

#include "graph/frame.hpp"
#include "ops/primitives/convolver.hpp"
#include "ops/primitives/primitives.hpp"

namespace specconv::ops {

sc_layout layout_of_image(const Conv& conv, const Value& image);
sc_layout layout_of_weights(const Value& weights);

// For a transposed convolution, the problem's input is `y` and its output is `x`.
sc_conv_problem problem_of(const Conv& conv, const Value& x, const Value& weights, const Value& y);

// For a convolution from `x` to `y`, whose gradient of `x` goes to `x_grad`.
conv::TensorTypes types_of(const Conv& conv, const Value& x, const Value& y, const Value& x_grad);

sc_conv_options options_for(const Node& node, const Conv& conv, const Target& target,
                            sc_passes passes);

// The Convolver has the node's state, and the scratch after `own_bytes`.
inline std::size_t convolver_bytes(const Target& target) { return target.convolver->plan_bytes; }
sc_status plan_job(const Node& node, ConvJob job, const Target& target, std::int64_t own_bytes,
                   Needs& needs, sc_error* error);
void prepare_job(const Node& node, const Frame& frame);
// `y` is the convolution's result, or the gradient of that.
void run_job(const Node& node, const Value& y, sc_conv_tensors& tensors, const Frame& frame,
             std::int64_t own_bytes);
Method method_of(const Node& node, const Target& target, sc_passes passes);

}  // namespace specconv::ops

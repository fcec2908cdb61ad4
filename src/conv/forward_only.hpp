// A convolution's result, or a transposed one's, in float32 on a toolkit's solvers, without the
// rest of conv.h.
#pragma once

#include "conv/solver.hpp"

namespace specconv::conv {

// `options` names a machine, and has been checked.
sc_status plan_forward(const Toolkit& toolkit, const sc_conv_problem& problem,
                       const sc_conv_options& options, AnySweepPlan& plan, sc_error* error);

// At any alignment.
Index forward_workspace_bytes(const SweepPlan& plan);

// From `input` to `output` in either direction. There must be an epilogue.
void run_forward(const SweepPlan& plan, const sc_conv_tensors& given, const sc_context& context);

}  // namespace specconv::conv

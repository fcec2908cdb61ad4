// Runs the plans of forms.hpp. The weights, the bias, the scale and the weight gradient have the
// type of the problem's weights, though they are passed as floats.
#pragma once

#include "conv/solver.hpp"

namespace specconv::conv::reduced {

void run_sweep(const Problem& problem, const SweepPlan& plan, const kernels::Table<float>& table,
               const SweepTensors<float>& tensors, const sc_context& context);

void prepare_sweep(const Problem& problem, const SweepPlan& plan,
                   const kernels::Table<float>& table, const void* weight,
                   const sc_context& context, std::byte* prepared);

// The bias gradient, where it or the output gradient is narrow.
inline bool converts_bias_grad(const Problem& problem) {
  return problem.weight.is_narrow() || problem.output_grad.is_narrow();
}
Index bias_grad_workspace_bytes(const Problem& problem);
void sum_bias_grad(const Problem& problem, const sc_machine& machine,
                   const kernels::Table<float>& table, const sc_conv_tensors& tensors,
                   const sc_context& context);

}  // namespace specconv::conv::reduced

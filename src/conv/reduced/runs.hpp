// Runs the plans of forms.hpp. Tensors have the problem's types, though they are passed as floats.
#pragma once

#include "conv/solver.hpp"

namespace specconv::conv::reduced {

void run_sweep(const Problem& problem, const SweepPlan& plan, const kernels::Table<Float32>& table,
               const SweepTensors<Float32>& tensors, const sc_context& context);

void prepare_sweep(const Problem& problem, const SweepPlan& plan,
                   const kernels::Table<Float32>& table, const void* weight,
                   const sc_context& context, std::byte* prepared);

// For 16-bit tensors.
Index bias_grad_workspace_bytes(const Problem& problem);
void sum_bias_grad(const Problem& problem, const sc_machine& machine,
                   const kernels::Table<Float32>& table, const sc_conv_tensors& tensors,
                   const sc_context& context);

}  // namespace specconv::conv::reduced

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

}  // namespace specconv::conv::reduced

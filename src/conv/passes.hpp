// Runs a plan on arguments that have been checked.
#pragma once

#include "conv/plan.hpp"

namespace specconv::conv {

void run_passes(const PlanView& plan, sc_passes passes, const sc_conv_tensors& tensors,
                const sc_context& context);

std::size_t prepared_bytes(const PlanView& plan);
void prepare(const PlanView& plan, const void* weight, void* prepared, const sc_context& context);

}  // namespace specconv::conv

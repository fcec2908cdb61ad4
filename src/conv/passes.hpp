// Runs a plan on arguments that have been checked.
#pragma once

#include "conv/plan.hpp"

namespace specconv::conv {

void run_passes(const sc_conv_plan& plan, sc_passes passes, const sc_conv_tensors& tensors,
                const sc_context& context);

std::size_t prepared_bytes(const sc_conv_plan& plan);
void prepare(const sc_conv_plan& plan, const void* weight, void* prepared,
             const sc_context& context);

}  // namespace specconv::conv

// Runs a sweep in as many rounds as its values need to get the answers of direct convolution.
#pragma once

#include "conv/solver.hpp"

namespace specconv::conv {

// What the guards keep, before the solver's part of the workspace and of the prepared weights.
Index guard_workspace_bytes(const SweepPlan& plan);
Index guard_prepared_bytes(const SweepPlan& plan);
// The most that any plan's guards take of the workspace.
Index most_guard_workspace_bytes(const Request& request);
// What they leave of a cap, for a solver.
Index cap_after_guards(const Request& request, Index cap_bytes);

template <class T>
void run_sweep(const SweepPlan& plan, const kernels::Table<T>& table,
               const SweepTensors<T>& tensors, const sc_context& context);

// For a plan with narrow types. Returns which results need more rounds, and so must be made again
// in float32. So must the destination of each sample with outliers, which `findings` marks.
struct Unfinished {
  bool destination = false, gradient = false;
};
Unfinished run_first_round(const SweepPlan& plan, const kernels::Table<float>& table,
                           SweepTensors<float> tensors, const sc_context& context,
                           Findings& findings);

template <class T>
void prepare_sweep(const SweepPlan& plan, const kernels::Table<T>& table, const T* weight,
                   const sc_context& context, std::byte* prepared);

}  // namespace specconv::conv

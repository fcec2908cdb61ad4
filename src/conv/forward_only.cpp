#include "conv/forward_only.hpp"

#include "base/failure.hpp"
#include "conv/guards/round.hpp"
#include "conv/guards/rounds.hpp"
#include "conv/planning/planner.hpp"

namespace specconv::conv {

sc_status plan_forward(const Toolkit& toolkit, const sc_conv_problem& problem,
                       const sc_conv_options& options, AnySweepPlan& plan, sc_error* error) {
  Problem checked{};
  SPECCONV_TRY(read_problem(&problem, checked, error));
  const Request request = make_request(toolkit, checked, *options.machine, Direction::kForward,
                                       SC_PASS_FORWARD, options.flags);
  const Index cap = usable_bytes(options.workspace_cap_bytes) - most_guard_workspace_bytes(request);
  return plan_sweep(request, {options.algorithm, cap, {}}, plan, error);
}

Index forward_workspace_bytes(const SweepPlan& plan) {
  return kCacheLineBytes + guard_workspace_bytes(plan) + plan.workspace_bytes;
}

void run_forward(const SweepPlan& plan, const kernels::Table<Float32>& table,
                 const SweepTensors<Float32>& tensors, const sc_context& context) {
  if (!plan.solver->works_in_place)
    return plan.request.toolkit->run_guarded(plan, table, tensors, context);
  Findings unused;
  plan.solver->routines.of<Float32>().run(
      {plan, table, tensors, align_to_line(context.workspace), context, {}, unused, nullptr});
}

}  // namespace specconv::conv

#include "conv/forward_only.hpp"

#include "base/failure.hpp"
#include "conv/guards/round.hpp"
#include "conv/guards/rounds.hpp"
#include "conv/planning/planner.hpp"
#include "conv/unreached.hpp"

namespace specconv::conv {

sc_status plan_forward(const Toolkit& toolkit, const sc_conv_problem& problem,
                       const sc_conv_options& options, AnySweepPlan& plan, sc_error* error) {
  Problem checked{};
  SPECCONV_TRY(read_problem(&problem, checked, error));
  const Direction direction =
      options.passes == SC_PASS_FORWARD ? Direction::kForward : Direction::kBackward;
  const Request request =
      make_request(toolkit, checked, *options.machine, direction, options.passes, options.flags);
  const Index cap = cap_after_guards(request, usable_bytes(options.workspace_cap_bytes));
  return plan_sweep(request, {options.algorithm, cap, {}}, plan, error);
}

Index forward_workspace_bytes(const SweepPlan& plan) {
  return kCacheLineBytes + guard_workspace_bytes(plan) + plan.workspace_bytes;
}

void run_forward(const SweepPlan& plan, const sc_conv_tensors& given, const sc_context& context) {
  const Toolkit& toolkit = *plan.request.toolkit;
  const auto table = toolkit.table<float>(plan.request.machine.isa);
  const kernels::Epilogue<float> epilogue =
      kernels::read_epilogue<float>(*given.epilogue, given.bias);
  const SweepTensors<float> tensors{.source = static_cast<const float*>(given.input),
                                    .weight = static_cast<const float*>(given.weight),
                                    .destination = static_cast<float*>(given.output),
                                    .epilogue = &epilogue};
  if (!plan.solver->works_in_place) {
    return with_unreached(plan, tensors, context,
                          [&] { toolkit.run_guarded(plan, table, tensors, context); });
  }
  Findings unused;
  plan.solver->routines.of<float>().run(
      {plan, table, tensors, align_to_line(context.workspace), context, {}, unused, nullptr});
}

}  // namespace specconv::conv

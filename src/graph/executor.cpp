#include "graph/executor.hpp"

namespace specconv::graph {

void prepare(const Plan& plan, const Arrays& arrays, sc_context context) {
  context.should_stop = nullptr;  // other plans may come to rely on these weights
  const Frame frame{plan.target, arrays, context, plan.target.machine.threads};
  for (const Node* step : plan.steps) {
    if (step->op->prepare != nullptr) step->op->prepare(*step, frame);
  }
}

bool run(const Plan& plan, Range steps, const Arrays& arrays, const sc_context& context,
         Stopwatch stopwatch) {
  const Frame frame{plan.target, arrays, context, plan.target.machine.threads};
  for (Index next = steps.begin; next < steps.end;) {
    const Node& step = *plan.steps[next++];
    if (step.group != nullptr) {
      while (next < steps.end && plan.steps[next]->group == step.group) ++next;
      step.group->run(*step.group, plan, frame, stopwatch);
    } else {
      step.op->run(step, frame);
      stopwatch.charge(step);
    }
    if (wants_stop(context) || __atomic_load_n(&arrays.fault->status, __ATOMIC_RELAXED) != SC_OK)
      return false;
  }
  return true;
}

}  // namespace specconv::graph

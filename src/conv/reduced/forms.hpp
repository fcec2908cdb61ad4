// Plans a sweep that has narrow tensors, or may multiply in a narrow type. A tensor that a solver
// cannot use as it is reaches it as a copy in another type or layout, a few samples at a time. A
// *form* is a choice of such copies.
#pragma once

#include "conv/planning/planner.hpp"
#include "conv/reduced/conversion.hpp"

namespace specconv::conv::reduced {

// Where each copy lies in the workspace, in bytes. The guards and the solver come last.
struct Memory {
  Memory(const Problem& problem, const Request& request);

  Index weight, bias, scale, gradient, partial_gradient;
  Index source, destination, residual, cotangent;
  Index solver;
};

// `request` has the caller's tensors. That of the plan has them as its solver sees them.
sc_status plan_sweep(const Problem& problem, const Request& request, const Constraints& constraints,
                     AnySweepPlan& best, sc_error* error);

Index workspace_bytes(const Problem& problem, const SweepPlan& plan);

// The guards' later rounds need float32 throughout. So what a plan with narrow types cannot get
// right in one round is done again by a *fallback*: a plan in float32, in the same workspace.
enum class Redo { kDestination, kOneSample, kGradient };
bool plan_fallback(const Problem& problem, const SweepPlan& plan, Redo what, sc_algorithm algorithm,
                   AnySweepPlan& fallback);

}  // namespace specconv::conv::reduced

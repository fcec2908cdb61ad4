// Plans a sweep in reduced precision. Solvers compute in float32, and most can read and write
// bfloat16 where the machine has the narrow kernels. Any other tensor reaches them as a copy, a run
// of samples at a time. A *form* is a choice of such copies.
#pragma once

#include "conv/planning/planner.hpp"
#include "conv/reduced/conversion.hpp"

namespace specconv::conv::reduced {

struct Operands {
  Typed source, destination, cotangent, weight, weight_grad;

  // The caller's, and those that the solver sees.
  Operands(const Problem& problem, Direction direction);
  explicit Operands(const Request& request);
};

// The workspace, in bytes from its start. The guards and the solver come last.
struct Memory {
  Memory(const Problem& problem, const Request& request);

  Index weight, bias, scale, gradient, partial_gradient;
  Index source, destination, residual, cotangent;
  Index solver;
};

// `request` describes the whole batch in float32, and may have the narrow kernels.
sc_status plan_sweep(const Problem& problem, const Request& request, const Constraints& constraints,
                     AnySweepPlan& best, sc_error* error);

Index workspace_bytes(const Problem& problem, const SweepPlan& plan);

// The guards' later rounds need float32 throughout. So what a rough plan leaves unfinished is done
// again, in its workspace, by a *careful* plan for one of its two results.
enum class Redo { kDestination, kOneSample, kGradient };
bool plan_careful(const Problem& problem, const SweepPlan& rough, Redo what, sc_algorithm algorithm,
                  AnySweepPlan& careful);

}  // namespace specconv::conv::reduced

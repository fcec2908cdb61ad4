// Runs a planned graph. Nothing here checks an argument.
#pragma once

#include "graph/frame.hpp"
#include "graph/plan.hpp"

namespace specconv::graph {

// If there are times, each step's is added to times[its label's number].
struct Stopwatch {
  double (*clock)() = nullptr;
  double* times = nullptr;
};

// In both, the context's workspace is only the scratch.
void prepare(const Plan& plan, const Arrays& arrays, sc_context context);
// False if the context asked for a stop, or there is a fault.
bool run(const Plan& plan, Range steps, const Arrays& arrays, const sc_context& context,
         Stopwatch stopwatch = {});

}  // namespace specconv::graph

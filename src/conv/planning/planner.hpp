// Finds the cheapest plan that any solver has for a request.
#pragma once

#include "conv/planning/candidates.hpp"

namespace specconv::conv {

struct Constraints {
  sc_algorithm algorithm;
  Index cap_bytes;
  Judge judge;
  bool (*admits)(const Solver&) = nullptr;  // null for all
  Overhead overhead = {};
};

// Says why, if there is none.
sc_status plan_sweep(const Request& request, const Constraints& constraints, AnySweepPlan& best,
                     sc_error* error);

}  // namespace specconv::conv

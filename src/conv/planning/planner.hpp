// Finds the cheapest plan that any solver has for a request.
#pragma once

#include "conv/planning/candidates.hpp"

namespace specconv::conv {

inline constexpr std::size_t kMostSolvers = 10;  // in a toolkit

struct Constraints {
  sc_algorithm algorithm;
  Index cap_bytes;
  Judge judge;
  bool (*admits)(const Solver&) = nullptr;  // null for all
  Overhead overhead = {};
};

// `flags` are those of sc_conv_options.
Request make_request(const Toolkit& toolkit, const Problem& problem, const sc_machine& machine,
                     Direction direction, sc_passes passes, std::uint32_t flags);

// How much of a caller's cap is left once the workspace is aligned.
Index usable_bytes(std::size_t cap_bytes);

// Sets `best`, or says why no solver has a plan.
sc_status plan_sweep(const Request& request, const Constraints& constraints, AnySweepPlan& best,
                     sc_error* error);

}  // namespace specconv::conv

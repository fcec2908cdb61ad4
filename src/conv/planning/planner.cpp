#include "conv/planning/planner.hpp"

#include <cstdint>

#include "base/failure.hpp"

namespace specconv::conv {

sc_status plan_sweep(const Request& request, const Constraints& constraints, AnySweepPlan& best,
                     sc_error* error) {
  const Solvers solvers = all_solvers();
  std::uint64_t eligible = 0;
  sc_status refusal = SC_UNSUPPORTED;
  for (int i = 0; i < solvers.count; ++i) {
    const Solver& solver = *solvers.first[i];
    const bool is_allowed = constraints.algorithm == SC_ALGORITHM_AUTO
                                ? solver.is_automatic
                                : solver.algorithm == constraints.algorithm;
    const SweepPlan* const other = constraints.judge.sharing_with;
    if (!is_allowed || (other != nullptr && other->solver != &solver)) continue;
    if (constraints.admits != nullptr && !constraints.admits(solver)) continue;
    refusal = solver.applies(solver, request, eligible == 0 ? error : nullptr);
    if (refusal == SC_OK) eligible |= std::uint64_t{1} << i;
  }
  if (eligible == 0) return refusal;

  Candidates candidates(prices_of(request.machine), constraints.cap_bytes, constraints.judge,
                        constraints.overhead, best);
  const auto search = [&](SearchRound round, int workers) {
    candidates.start(round, workers);
    for (int i = 0; i < solvers.count; ++i) {
      if ((eligible >> i & 1) != 0)
        solvers.first[i]->search(*solvers.first[i], request, candidates);
    }
  };
  // Fewer workers need less memory, so they are the last resort under a small cap.
  for (int workers = request.machine.threads; workers > 0; workers /= 2) {
    if (constraints.judge.score != nullptr) {
      search(SearchRound::kEverything, workers);
    } else {
      search(SearchRound::kBoundsOnly, workers);
      search(SearchRound::kPromising, workers);
      search(SearchRound::kOthers, workers);
    }
    if (candidates.has_best()) return SC_OK;
  }
  return Failure(error, SC_UNSUPPORTED)
         << sc_algorithm_name(constraints.algorithm)
         << " needs a larger workspace for this problem than the cap allows";
}

}  // namespace specconv::conv

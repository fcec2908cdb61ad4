#include "conv/planning/planner.hpp"

#include <cstdint>

#include "base/failure.hpp"

namespace specconv::conv {

Request make_request(const Toolkit& toolkit, const Problem& problem, const sc_machine& machine,
                     Direction direction, sc_passes passes, std::uint32_t flags) {
  const bool forward = direction == Direction::kForward;
  Request request{};
  static_cast<Operands&>(request) = operands_of(problem, direction);
  request.toolkit = &toolkit;
  request.sweep = make_sweep(problem, direction);
  request.wants_destination = passes != SC_PASS_WEIGHT_GRAD;
  request.wants_gradient = (passes & SC_PASS_WEIGHT_GRAD) != 0;
  request.has_prepared_weights = (flags & SC_CONV_PREPARED) != 0;
  request.is_oblivious = (flags & SC_CONV_OBLIVIOUS) != 0;
  request.keeps_large_values_local =
      !request.is_oblivious && forward == ((flags & SC_CONV_TRANSPOSED) == 0);
  request.machine = machine;
  request.sum_type = problem.dtype == SC_FLOAT64 ? SC_FLOAT64 : SC_FLOAT32;
  request.sum_bytes = bytes_of(request.sum_type);
  with_kernels(request, [&](const auto& table) {
    request.vector_lanes = table.lanes;
    request.longest_transposed_step = table.transfers.longest_transposed_step;
  });
  return request;
}

Index usable_bytes(std::size_t cap_bytes) {
  // Far below the largest Index, so that sizes near the cap can be added and multiplied.
  constexpr std::size_t kLargestCap = std::size_t{1} << (sizeof(Index) == 8 ? 40 : 25);
  return static_cast<Index>(lesser(cap_bytes, kLargestCap)) - kCacheLineBytes;
}

sc_status plan_sweep(const Request& request, const Constraints& constraints, AnySweepPlan& best,
                     sc_error* error) {
  const std::span<const Solver* const> solvers = request.toolkit->solvers;
  const Judge& judge = constraints.judge;
  std::uint64_t eligible = 0;
  sc_status refusal = SC_OK;
  for (std::size_t i = 0; i < solvers.size(); ++i) {
    const Solver& solver = *solvers[i];
    const bool is_allowed = constraints.algorithm == SC_ALGORITHM_AUTO
                                ? solver.is_automatic
                                : solver.algorithm == constraints.algorithm;
    if (!is_allowed || !solver.takes_tensors_of(request)) continue;
    if (judge.model != nullptr && judge.model->solver != &solver) continue;
    if (judge.needs_refit && solver.refit == nullptr) continue;
    if (constraints.admits != nullptr && !constraints.admits(solver)) continue;
    refusal = solver.applies(solver, request, eligible == 0 ? error : nullptr);
    if (refusal == SC_OK) eligible |= std::uint64_t{1} << i;
  }
  if (eligible == 0 && refusal != SC_OK) return refusal;
  if (eligible == 0) {
    return Failure(error, SC_UNSUPPORTED)
           << "there is no solver for " << sc_algorithm_name(constraints.algorithm);
  }

  Candidates candidates(prices_of(request.machine), constraints.cap_bytes, judge,
                        constraints.overhead, best);
  double lowest_bounds[kMostSolvers] = {};
  const auto search = [&](SearchRound round, int workers) {
    candidates.start(round, workers);
    for (std::size_t i = 0; i < solvers.size(); ++i) {
      if ((eligible >> i & 1) == 0 || !candidates.may_take(lowest_bounds[i])) continue;
      solvers[i]->search(*solvers[i], request, candidates);
      if (round == SearchRound::kBoundsOnly) lowest_bounds[i] = candidates.take_lowest_bound();
    }
  };
  // Fewer workers need less memory, so they are the last resort under a small cap.
  for (int workers = request.machine.threads; workers > 0; workers /= 2) {
    if (judge.score != nullptr || judge.stays_near_model) {
      search(SearchRound::kEverything, workers);
    } else {
      search(SearchRound::kBoundsOnly, workers);
      search(SearchRound::kPromising, workers);
      search(SearchRound::kOthers, workers);
    }
    if (candidates.has_best()) return SC_OK;
    if (judge.score_to_beat != kNever) break;
  }
  return Failure(error, SC_UNSUPPORTED)
         << sc_algorithm_name(constraints.algorithm)
         << " needs a larger workspace for this problem than the cap allows";
}

}  // namespace specconv::conv

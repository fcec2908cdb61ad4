// What a solver offers its plans to. It keeps the best.
#pragma once

#include <limits>

#include "conv/solver.hpp"

namespace specconv::conv {

// Whether two sweeps keep the same taps in the same phases, which depends on the image's size.
bool order_taps_alike(const Sweep& a, const Sweep& b);

// Whether weights that were prepared for one plan serve the other too.
bool share_prepared(const SweepPlan& a, const SweepPlan& b);

// Scores plans in place of the cost model, and is shown every one that fits. Lowest wins.
struct Judge {
  double (*score)(void* state, const AnySweepPlan& plan) = nullptr;
  void* state = nullptr;
  // If there is one, only plans that can read its prepared weights are weighed.
  const SweepPlan* sharing_with = nullptr;
};

// From the cycles of a plan's own work to those of the whole pass.
struct Overhead {
  double runs = 1, added_cycles = 0;

  double on(double cycles) const { return runs * cycles + added_cycles; }
};

// Solvers are searched in up to three rounds, so that the most promising plans come first, and
// their cost rules out most of the rest.
enum class SearchRound { kBoundsOnly, kPromising, kOthers, kEverything };

class Candidates {
 public:
  Candidates(const sc_prices& prices, Index cap_bytes, Judge judge, Overhead overhead,
             AnySweepPlan& best)
      : prices_(prices), cap_bytes_(cap_bytes), judge_(judge), overhead_(overhead), best_(best) {}

  int workers() const { return workers_; }
  Index cap_bytes() const { return cap_bytes_; }

  // Null, or the plan whose tile and slices must be kept for its prepared weights.
  const SweepPlan* sharing_with() const { return judge_.sharing_with; }

  // Whether to offer a family of plans, each of which does at least this work.
  bool wants(const WorkCounts& least_work);

  // Returns whether the plan's workspace is within the cap.
  template <class Plan>
  bool offer(Plan& plan) {
    if (plan.workspace_bytes > cap_bytes_) return false;
    if (judge_.sharing_with != nullptr && !share_prepared(plan, *judge_.sharing_with)) return true;
    plan.score = plan.cycles = overhead_.on(plan.solver->count_work(plan).cycles(prices_));
    if (judge_.score != nullptr) plan.score = judge_.score(judge_.state, AnySweepPlan(plan));
    if (plan.score < best_score_) {
      best_score_ = plan.score;
      best_bound_ = bound_;
      best_ = AnySweepPlan(plan);
    }
    return true;
  }

  // For the planner.
  void start(SearchRound round, int workers);
  bool has_best() const { return best_score_ != kNever; }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  const sc_prices& prices_;
  Index cap_bytes_;
  Judge judge_;
  Overhead overhead_;
  AnySweepPlan& best_;
  SearchRound round_ = SearchRound::kEverything;
  int workers_ = 1;
  double best_score_ = kNever;
  // Cycles of least work: the current family's, the best plan's family's, and the lowest of all.
  double bound_ = 0, best_bound_ = 0, lowest_bound_ = kNever;
};

}  // namespace specconv::conv

// What a solver offers its plans to. It keeps the best.
#pragma once

#include <limits>
#include <utility>

#include "conv/solver.hpp"

namespace specconv::conv {

// Whether two sweeps keep the same taps in the same phases, which depends on the image's size.
bool order_taps_alike(const Sweep& a, const Sweep& b);

// Whether the plan has prepared weights that could serve another.
inline bool can_share_prepared(const SweepPlan& plan) {
  return plan.request.has_prepared_weights && plan.solver->prepare_alike != nullptr;
}

// Whether weights that were prepared for one plan serve the other too.
bool share_prepared(const SweepPlan& a, const SweepPlan& b);

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// Added to a plan's score, for the bytes by which its prepared weights exceed the given ones.
struct GrowthPrice {
  double cycles_per_line = 0;  // of one worker's share
  double share_per_byte = 0;   // of the plan's cycles
};

// Which plans are weighed, and how. The lowest score wins.
struct Judge {
  // Null, or scores plans in place of the cost model, and is shown every one that fits.
  double (*score)(void* state, const AnySweepPlan& plan) = nullptr;
  void* state = nullptr;
  // Null, or a plan of the same layer at another size. Only its solver is asked then, and only for
  // plans that can read any prepared weights that it shares.
  const SweepPlan* model = nullptr;
  bool stays_near_model = false;  // so only a few schedules are tried, the model's own among them
  GrowthPrice growth_price = {};
  // Planning fails unless it finds a lower one, and can skip more on the way.
  double score_to_beat = kNever;
  bool needs_refit = false;  // the plan is to run on pieces of several sizes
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
  const SweepPlan* model() const { return judge_.model; }
  // The same, but null unless the rest of the schedule is to stay near that plan's too.
  const SweepPlan* near_model() const { return judge_.stays_near_model ? judge_.model : nullptr; }

  // Whether to offer a family of plans, each of which does at least this work.
  bool wants(const WorkCounts& least_work);
  // Whether a plan with at least this work could still be the best.
  bool could_win(const WorkCounts& work) const;

  // Returns whether the plan's workspace is within the cap.
  template <class Plan>
  bool offer(Plan& plan) {
    if (plan.workspace_bytes > cap_bytes_) return false;
    if (!weigh(plan)) return true;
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
  // The lowest bound that wants() has been shown since this was last called.
  double take_lowest_bound() { return std::exchange(lowest_of_solver_, kNever); }
  // Whether this round could take any family of a solver, given the lowest of their bounds.
  bool may_take(double lowest) const { return is_promising(lowest) || takes(lowest); }
  bool has_best() const { return best_score_ < judge_.score_to_beat; }

 private:
  bool is_promising(double bound) const { return bound <= 1.1 * lowest_bound_; }
  bool takes(double bound) const;
  // Sets the plan's cycles and score, unless it is ruled out.
  bool weigh(SweepPlan& plan) const;

  const sc_prices& prices_;
  Index cap_bytes_;
  Judge judge_;
  Overhead overhead_;
  AnySweepPlan& best_;
  SearchRound round_ = SearchRound::kEverything;
  int workers_ = 1;
  double best_score_ = judge_.score_to_beat;
  // Cycles of least work: the current family's, the best plan's family's, and the lowest of all.
  double bound_ = 0, best_bound_ = 0, lowest_bound_ = kNever;
  double lowest_of_solver_ = kNever;
};

}  // namespace specconv::conv

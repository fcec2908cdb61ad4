#include "conv/planning/candidates.hpp"

#include <tuple>

namespace specconv::conv {

bool order_taps_alike(const Sweep& a, const Sweep& b) {
  bool alike = a.direction == b.direction && a.groups == b.groups;
  for (int i = 0; i < kAxes; ++i) {
    const auto facts = [i](const Sweep& sweep) {
      const Axis& real = sweep.real_axis[i];
      const SweepAxis& axis = sweep.axis[i];
      return std::tuple(real.stride, real.dilation, axis.taps, axis.tap_step, axis.live_taps.begin,
                        axis.live_taps.end, sweep.source.axis[i].phases,
                        sweep.destination.axis[i].phases);
    };
    alike = alike && facts(a) == facts(b);
  }
  return alike;
}

bool share_prepared(const SweepPlan& a, const SweepPlan& b) {
  if (a.solver != b.solver || a.solver->prepare_alike == nullptr) return false;
  const Sweep &first = a.request.sweep, &second = b.request.sweep;
  // A solver that works in place packs all taps as they are given, whichever meet the image.
  const bool keeps_same_taps = a.solver->works_in_place ? first.direction == second.direction &&
                                                              first.groups == second.groups
                                                        : order_taps_alike(first, second);
  return keeps_same_taps && a.product_type == b.product_type && a.int16() == b.int16() &&
         a.request.machine.isa == b.request.machine.isa && a.request.weight == b.request.weight &&
         a.solver->prepare_alike(a, b);
}

void Candidates::start(SearchRound round, int workers) {
  round_ = round;
  workers_ = workers;
  if (round == SearchRound::kBoundsOnly) lowest_bound_ = kNever;
}

bool Candidates::wants(const WorkCounts& least_work) {
  bound_ = overhead_.on(least_work.cycles(prices_));
  if (round_ != SearchRound::kBoundsOnly) return takes(bound_);
  lowest_bound_ = lesser(lowest_bound_, bound_);
  lowest_of_solver_ = lesser(lowest_of_solver_, bound_);
  return false;
}

bool Candidates::takes(double bound) const {
  switch (round_) {
    case SearchRound::kPromising:
      return is_promising(bound);
    case SearchRound::kOthers:
      // A plan costs more than its bound: in practice, by at least half as much as the best does.
      return !is_promising(bound) &&
             2 * bound < best_score_ + (has_best() ? best_bound_ : lowest_bound_);
    default:
      return true;
  }
}

bool Candidates::could_win(const WorkCounts& work) const {
  return round_ == SearchRound::kEverything || overhead_.on(work.cycles(prices_)) < best_score_;
}

bool Candidates::weigh(SweepPlan& plan) const {
  const SweepPlan* const model = judge_.model;
  if (model != nullptr && can_share_prepared(*model) && !share_prepared(plan, *model)) return false;
  plan.cycles = overhead_.on(plan.solver->count_work(plan).cycles(prices_));
  const TensorLayout& weights = plan.request.weight;
  const double added_bytes =
      greater(real(plan.prepared_bytes) - real(weights.elements() * weights.element_bytes()), 0.0);
  const GrowthPrice& price = judge_.growth_price;
  plan.score = plan.cycles * (1 + price.share_per_byte * added_bytes) +
               price.cycles_per_line * added_bytes / real(kCacheLineBytes * workers_);
  return true;
}

}  // namespace specconv::conv

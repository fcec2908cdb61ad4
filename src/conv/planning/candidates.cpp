#include "conv/planning/candidates.hpp"

#include <tuple>

namespace specconv::conv {

bool order_taps_alike(const Sweep& a, const Sweep& b) {
  bool alike = a.direction == b.direction && a.groups == b.groups;
  for (int i = 0; i < kAxes; ++i) {
    const auto facts = [i](const Sweep& sweep) {
      const Axis& real = sweep.real_axis[i];
      const SweepAxis& axis = sweep.axis[i];
      return std::tuple(real.stride, real.dilation, real.padding, axis.taps, axis.tap_step,
                        axis.live_taps.begin, axis.live_taps.end, sweep.source.axis[i].phases,
                        sweep.destination.axis[i].phases);
    };
    alike = alike && facts(a) == facts(b);
  }
  return alike;
}

bool share_prepared(const SweepPlan& a, const SweepPlan& b) {
  return a.solver == b.solver && a.solver->prepare_alike != nullptr &&
         a.product_type == b.product_type && a.request.machine.isa == b.request.machine.isa &&
         a.request.weight == b.request.weight &&
         order_taps_alike(a.request.sweep, b.request.sweep) && a.solver->prepare_alike(a, b);
}

void Candidates::start(SearchRound round, int workers) {
  round_ = round;
  workers_ = workers;
  if (round == SearchRound::kBoundsOnly) lowest_bound_ = kNever;
}

bool Candidates::wants(const WorkCounts& least_work) {
  bound_ = overhead_.on(least_work.cycles(prices_));
  const bool is_promising = bound_ <= 1.1 * lowest_bound_;
  switch (round_) {
    case SearchRound::kBoundsOnly:
      lowest_bound_ = lesser(lowest_bound_, bound_);
      return false;
    case SearchRound::kPromising:
      return is_promising;
    case SearchRound::kOthers:
      // A plan costs more than its bound: in practice, by at least half as much as the best does.
      return !is_promising && (!has_best() || 2 * bound_ < best_score_ + best_bound_);
    default:
      return true;
  }
}

}  // namespace specconv::conv

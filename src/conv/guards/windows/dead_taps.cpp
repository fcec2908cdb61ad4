#include "conv/guards/windows/dead_taps.hpp"

namespace specconv::conv {
namespace {

// The phases that the lanes of a vector hold, on the side of the sweep that has them.
class LanePhases {
 public:
  LanePhases(const TilePlan& plan, Index vector) {
    const Side& side = plan.request.sweep.input_side();
    const Index lanes = plan.schedule.lanes == Lanes::kChannels ? plan.request.vector_lanes : 1;
    const Index begin = vector * lanes, end = lesser(begin + lanes, side.virtual_channels());
    first_ = begin / side.channels;
    for (Index at = begin; at < end; at = (first_ + count_) * side.channels) {
      const auto from_here = static_cast<LaneMask>(kEveryLane << (at - begin));
      if (count_ > 0) lanes_[count_ - 1] &= static_cast<LaneMask>(~from_here);
      lanes_[count_++] = from_here;
    }
  }

  LaneMask live_at(Index tap, const WeightFacts& facts) const {
    LaneMask live = 0;
    for (Index i = 0; i < count_; ++i) live |= facts.is_live(first_ + i, tap) ? lanes_[i] : 0;
    return live;
  }

 private:
  Index first_ = 0, count_ = 0;
  LaneMask lanes_[kernels::kMaxLanes] = {};
};

}  // namespace

bool DeadTapSearch::strike_off(const LaneMask* nonzero, Index source_vector,
                               Index destination_vector) const {
  const Sweep& sweep = plan_.request.sweep;
  const LanePhases phases(plan_, sweep.is_forward() ? source_vector : destination_vector);
  const Index height = sweep.axis[1].taps, width = sweep.axis[2].taps;
  const Index rows = sweep.axis[0].taps * height;
  // The middle row comes first, since it is the least likely to meet padding.
  for (Index i = 0; i < rows; ++i) {
    const Index row = (i + rows / 2) % rows;
    const Index start = row / height * box_.stride(0) + row % height * box_.stride(1);
    for (Index begin = 0, end = 1; begin < width; begin = end++) {
      const LaneMask lanes = phases.live_at(row * width + begin, facts_);
      while (end < width && phases.live_at(row * width + end, facts_) == lanes) ++end;
      if (lanes != 0 && !strike_off_run(nonzero, start + begin, end - begin, lanes)) return false;
    }
  }
  return true;
}

// The box is treated as flat, as in Reach.
bool DeadTapSearch::strike_off_run(const LaneMask* nonzero, Index first, Index taps,
                                   LaneMask lanes) const {
  const Index points = box_.points(), count = points - first;
  LaneMask* __restrict const reached = planes_.scratch;
  LaneMask* __restrict const suspects = planes_.suspects;
  __builtin_memcpy(reached, nonzero + first, count * sizeof(LaneMask));
  for (Index window = 1; window < taps; window *= 2)
    merge_ahead_(reached, count, lesser(window, taps - window), kEveryLane, kEveryLane);
  if (plan_.schedule.lanes == Lanes::kChannels) {
    // Each result sums over all of the source's lanes.
    const bool is_forward = plan_.request.sweep.is_forward();
    const LaneMask of_source = is_forward ? lanes : kEveryLane;
    for (Index i = 0; i < count; ++i) reached[i] = (reached[i] & of_source) != 0 ? kEveryLane : 0;
    if (is_forward) lanes = kEveryLane;
  }
  for (Index i = 0; i < count; ++i) suspects[i] &= static_cast<LaneMask>(~(reached[i] & lanes));
  LaneMask left = 0;
  for (Index i = 0; i < points; ++i) left |= suspects[i];
  return left != 0;
}

}  // namespace specconv::conv

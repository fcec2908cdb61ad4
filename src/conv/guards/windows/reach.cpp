#include "conv/guards/windows/reach.hpp"

namespace specconv::conv {
namespace {

using kernels::LaneMask;

constexpr Index kNotYet = -1;

void copy_masks(const LaneMask* in, Index count, LaneMask* out) {
  if (in != out) __builtin_memcpy(out, in, count * sizeof(LaneMask));
}

void add_masks(const LaneMask* __restrict in, Index count, LaneMask* __restrict out) {
  for (Index i = 0; i < count; ++i) out[i] |= in[i];
}

}  // namespace

LaneMask lanes_with_every_tap(const TilePlan& plan, const Side& side, Index vector, int axis) {
  if (side.axis[axis].phases == 1) return kEveryLane;
  const SweepAxis& filter = plan.request.sweep.axis[axis];
  const auto is_short = [&](Index channel) {
    return filter.taps_of_phase(phase_of(side, channel).at[axis]) < filter.taps;
  };
  if (vector == Reach::kAnyVector) return is_short(side.virtual_channels() - 1) ? 0 : kEveryLane;
  const Index lanes = plan.schedule.lanes == Lanes::kChannels ? plan.request.vector_lanes : 1;
  const Index first = vector * lanes;
  const Index count = lesser(lanes, side.virtual_channels() - first);
  if (channel_of(side, first) + count <= side.channels) return is_short(first) ? 0 : kEveryLane;
  unsigned complete = kEveryLane;
  for (Index l = 0; l < count; ++l) {
    if (is_short(first + l)) complete &= ~(1U << l);
  }
  return static_cast<LaneMask>(complete);
}

Reach::Reach(const TilePlan& plan, const PatchBox& source, LaneMask* planes, MergeAhead merge_ahead)
    : plan_(&plan),
      merge_ahead_(merge_ahead),
      box_(&source),
      collected_(planes),
      reached_(planes + plan.map.patch_points),
      added_(0),
      reached_vector_(kNotYet) {}

// Phases have windows of different lengths, so spreading happens on whichever side has them.
void Reach::add(const LaneMask* masks, Index source_vector) {
  const Side& source = plan_->request.sweep.source;
  const Index count = box_->points();
  if (source.phases > 1) {
    copy_masks(masks, count, reached_);
    spread(reached_, source, source_vector);
    masks = reached_;
  }
  if (added_++ == 0) return copy_masks(masks, count, collected_);
  add_masks(masks, count, collected_);
}

const LaneMask* Reach::of(Index destination_vector) {
  const Sweep& sweep = plan_->request.sweep;
  const Index count = box_->points();
  LaneMask* const masks = collected_;
  if (reached_vector_ == kNotYet) {
    if (added_ == 0) __builtin_memset(masks, 0, count * sizeof(LaneMask));
    if (plan_->schedule.lanes == Lanes::kChannels) {
      // Each result sums over all channels, so a mark in any lane is copied to every lane.
      for (Index i = 0; i < count; ++i) masks[i] = static_cast<LaneMask>((0U - masks[i]) >> 16);
    }
    if (sweep.input_side().phases == 1) spread(masks, sweep.source, 0);
  }
  if (sweep.destination.phases > 1 && reached_vector_ != destination_vector) {
    copy_masks(masks, count, reached_);
    spread(reached_, sweep.destination, destination_vector);
  }
  reached_vector_ = destination_vector;
  return sweep.destination.phases > 1 ? reached_ : masks;
}

// Each merge doubles the window, so a kernel of n taps takes about log n of them. The box is
// treated as flat. A window that runs off the end of a row is one that the transform wraps onto
// leading padding, and the next row starts with the same padding.
void Reach::spread(LaneMask* masks, const Side& side, Index vector) const {
  const Sweep& sweep = plan_->request.sweep;
  const Index count = box_->points();
  for (int a = 0; a < kAxes; ++a) {
    const Index stride = box_->stride(a);
    const LaneMask complete = lanes_with_every_tap(*plan_, side, vector, a);
    const Index shared_taps = sweep.axis[a].taps - (complete == kEveryLane ? 0 : 1);
    for (Index window = 1; window < shared_taps; window *= 2) {
      merge_ahead_(masks, count, lesser(window, shared_taps - window) * stride, kEveryLane,
                   kEveryLane);
    }
    if (complete == kEveryLane) continue;
    // The missing tap is the first once the kernel is flipped.
    const bool is_last = sweep.is_forward();
    merge_ahead_(masks, count, stride, is_last ? kEveryLane : complete,
                 is_last ? complete : kEveryLane);
  }
}

}  // namespace specconv::conv

#include "conv/solvers/tiles/lookahead.hpp"

namespace specconv::conv {
namespace {

bool is_likely_cached(const TilePlan& plan, const TensorLayout& layout) {
  const Index bytes = layout.elements() * plan.request.source.element_bytes();
  return static_cast<std::size_t>(bytes) <= plan.request.machine.l2_bytes / 2;
}

// The CPU follows whole or long rows by itself. Only a matrix product has chunks small enough to do
// better.
bool is_left_to_the_cpu(const TilePlan& plan, const TensorLayout& layout) {
  constexpr Index kLongRowBytes = 1024;
  // With samples side by side, a row is long, and each sample's patch would fetch the same lines.
  if (layout.size[0] > 1 && layout.stride[0] == 1) return true;
  const bool cuts_rows_short =
      plan.blocking.grid[2] > 2 &&
      plan.schedule.tile[2] * plan.request.source.element_bytes() < kLongRowBytes;
  return layout.stride[kTensorAxes - 1] == 1 && !cuts_rows_short && !plan.tiling.stacks_tiles;
}

Range real_channels(const TilePlan& plan, const Side& side, const Lookahead::Area& area) {
  const Index lanes = plan.request.vector_lanes;
  if (plan.schedule.lanes == Lanes::kGroups) {
    const Index end = lesser(area.bundles.end * lanes, plan.request.sweep.groups);
    return {area.bundles.begin * lanes * side.channels, end * side.channels};
  }
  const Index first = area.bundles.begin * side.channels;
  if (side.phases > 1 || area.bundles.size() > 1) return {first, area.bundles.end * side.channels};
  const Index each = plan.schedule.lanes == Lanes::kChannels ? lanes : 1;
  return {first + area.vectors.begin * each,
          first + lesser(area.vectors.end * each, side.channels)};
}

}  // namespace

Lookahead::Lookahead(const TilePlan& plan, const Area& area, Index steps)
    : plan_(plan), area_(area) {
  if (area.tensor == nullptr || is_likely_cached(plan, *area.layout) ||
      is_left_to_the_cpu(plan, *area.layout))
    return;
  const Index each = plan.schedule.lanes == Lanes::kPatches ? plan.request.vector_lanes : 1;
  patches_ = {area.units.begin * each, lesser(area.units.end * each, plan.blocking.patches)};
  const Index patches = patches_.size();
  if (!start_next_patch()) return;
  Index lines = patches * (run_bytes_ / kCacheLineBytes + 1);
  for (const Loop& loop : loop_) lines *= loop.count;
  step_lines_ = ceil_div(lines + lines / 8, steps);  // the first patch may be cut by a border
}

bool Lookahead::start_next_patch() {
  const Request& request = plan_.request;
  const Side& side = area_.is_source ? request.sweep.source : request.sweep.destination;
  const Index item_bytes = area_.layout->element_bytes();
  const Index* stride = area_.layout->stride;
  for (Index lines = 0; lines == 0;) {
    if (patches_.size() <= 0) return false;
    const Patch patch = patch_at(plan_, patches_.begin++);
    const PatchBox box = area_.is_source ? source_box(plan_, patch) : destination_box(plan_, patch);
    const Range channels = real_channels(plan_, side, area_);
    Index offset = patch.sample * stride[0] + channels.begin * stride[1];
    const bool channels_last = stride[1] == 1 && channels.size() > 1;
    loop_[channels_last ? 0 : kAxes] = {channels.size(), stride[1] * item_bytes, 0};
    lines = 1;
    for (int a = 0; a < kAxes; ++a) {
      const SideAxis& axis = side.axis[a];
      const Index step = axis.phases > 1 ? 1 : axis.step;
      const Index start =
          axis.origin + patch.origin[a] * axis.step + patch.interleave[a] * axis.class_shift;
      const Index begin = start + greater<Index>(ceil_div(-start, step), 0) * step;
      const Index end = lesser(start + box.extent[a] * axis.step, axis.size);
      const Index count = greater<Index>(ceil_div(end - begin, step), 0);
      loop_[kAxes - a - (channels_last ? 0 : 1)] = {count, step * stride[2 + a] * item_bytes, 0};
      offset += begin * stride[2 + a];
      lines *= count;
    }
    if (lines != 0) run_ = static_cast<const char*>(area_.tensor) + offset * item_bytes;
  }
  // Loops that leave no line out become one run.
  run_bytes_ = item_bytes;
  fetched_bytes_ = 0;
  for (Loop& loop : loop_) {
    if (loop.count == 1) continue;
    if (loop.stride_bytes < 0 || loop.stride_bytes >= run_bytes_ + kCacheLineBytes) break;
    run_bytes_ += (loop.count - 1) * loop.stride_bytes;
    loop.count = 1;
  }
  return true;
}

inline bool Lookahead::start_next_run() {
  fetched_bytes_ = 0;
  for (Loop& loop : loop_) {
    if (++loop.at < loop.count) {
      run_ += loop.stride_bytes;
      return true;
    }
    run_ -= (loop.count - 1) * loop.stride_bytes;
    loop.at = 0;
  }
  return start_next_patch();
}

void Lookahead::prefetch_some() {
  for (Index lines = step_lines_; lines > 0;) {
    const auto misalignment =
        static_cast<Index>(reinterpret_cast<std::uintptr_t>(run_) % kCacheLineBytes);
    const Index end = run_bytes_ + misalignment;
    Index at = fetched_bytes_;
    for (; at < end && lines > 0; at += kCacheLineBytes, --lines)
      __builtin_prefetch(run_ + at, 0, 2);
    fetched_bytes_ = at;
    if (at >= end && !start_next_run()) lines = step_lines_ = 0;
  }
}

}  // namespace specconv::conv

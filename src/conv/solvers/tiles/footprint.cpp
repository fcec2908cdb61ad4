#include "conv/solvers/tiles/footprint.hpp"

namespace specconv::conv {
namespace {

using kernels::Box;
using kernels::Transfer;

bool same_place(const Patch& a, const Patch& b) {
  bool same = true;
  for (int i = 0; i < kAxes; ++i) {
    same &= a.origin[i] == b.origin[i] && a.interleave[i] == b.interleave[i];
  }
  return same;
}

bool same_box(const Box& a, const Box& b) {
  bool same = true;
  for (int i = 0; i < kernels::kBoxAxes; ++i) {
    same &= a.axis[i].begin == b.axis[i].begin && a.axis[i].end == b.axis[i].end;
  }
  return same;
}

void note_if_uniform(Transfer& transfer) {
  transfer.uniform = true;
  for (int l = 1; l < transfer.lanes && transfer.uniform; ++l) {
    transfer.uniform = same_box(transfer.valid[l], transfer.valid[0]);
  }
}

void locate_lane(const TilePlan& plan, const DataVector& data, int lane, Transfer& transfer) {
  const Patch& patch = data.unit.patch_in_lane(lane);
  const LaneChannel channel = channel_in_lane(plan, data, lane);
  const Coordinates phase = phase_of(data.side, channel.in_group);
  const Index* stride = data.layout.stride;
  Index offset = patch.sample * stride[0] + channel.real * stride[1];
  Box& valid = transfer.valid[lane];
  valid.axis[0] = {0, 1};
  for (int a = 0; a < kAxes; ++a) {
    const SideAxis& axis = data.side.axis[a];
    const Index first = axis.origin + patch.origin[a] * axis.step +
                        patch.interleave[a] * axis.class_shift + phase.at[a] * axis.phase_shift;
    const auto index_of = [&](Index position) {
      const Index index = axis.step == 1 ? position - first : ceil_div(position - first, axis.step);
      return clamped<Index>(index, 0, transfer.extent[1 + a]);
    };
    valid.axis[1 + a] = {index_of(0), index_of(axis.size)};
    offset += first * stride[2 + a];
  }
  transfer.offset[lane] = offset;
}

}  // namespace

// Samples come last unless they share a vector, where neighbours should have the same borders.
Patch patch_at(const TilePlan& plan, Index number) {
  const Sweep& sweep = plan.request.sweep;
  const Schedule& schedule = plan.schedule;
  const bool in_lanes = schedule.lanes == Lanes::kPatches;
  const auto next_digit = [&number](Index base) {
    if (base == 1) return Index{0};
    const Index digit = number % base;
    number /= base;
    return digit;
  };
  Patch patch{};
  if (in_lanes) patch.sample = next_digit(sweep.batch);
  for (int a = kAxes - 1; a >= 0; --a) {
    patch.interleave[a] = next_digit(sweep.axis[a].classes);
    const Index first_tile = next_digit(plan.blocking.grid[a]) * schedule.patch_tiles[a];
    patch.origin[a] = first_tile * plan.tiling.step[a];
    patch.tiles[a] = in_lanes ? schedule.patch_tiles[a]
                              : lesser(schedule.patch_tiles[a], plan.tiling.tiles[a] - first_tile);
  }
  if (!in_lanes) patch.sample = number;
  return patch;
}

Block make_block(const TilePlan& plan, Range units, Patch* storage) {
  if (plan.schedule.lanes == Lanes::kPatches) {
    const Index first = units.begin * plan.request.vector_lanes;
    const Index count = lesser(plan.request.vector_lanes, plan.blocking.patches - first);
    for (Index i = 0; i < count; ++i) storage[i] = patch_at(plan, first + i);
    return {storage, count, units, product_of(storage->tiles)};
  }
  Index slots = 0;
  for (Index i = 0; i < units.size(); ++i) {
    storage[i] = patch_at(plan, units.begin + i);
    storage[i].first_slot = slots;
    slots += product_of(storage[i].tiles);
  }
  return {storage, units.size(), units, slots};
}

PatchBox source_box(const TilePlan& plan, const Patch& patch) {
  PatchBox box{};
  for (int a = 0; a < kAxes; ++a) {
    box.extent[a] = (patch.tiles[a] - 1) * plan.tiling.step[a] + plan.schedule.tile[a];
  }
  return box;
}

PatchBox destination_box(const TilePlan& plan, const Patch& patch) {
  PatchBox box{};
  for (int a = 0; a < kAxes; ++a) box.extent[a] = patch.tiles[a] * plan.tiling.step[a];
  return box;
}

Index lanes_in_use(const TilePlan& plan, const DataVector& data) {
  const Index lanes = plan.request.vector_lanes;
  switch (plan.schedule.lanes) {
    case Lanes::kChannels:
      return lesser(lanes, data.side.virtual_channels() - data.vector * lanes);
    case Lanes::kGroups:
      return lesser(lanes, plan.request.sweep.groups - data.bundle * lanes);
    default:
      return data.unit.count;
  }
}

LaneChannel channel_in_lane(const TilePlan& plan, const DataVector& data, Index lane) {
  const auto unpacked_if = [&](Lanes lanes, Index number) {
    return plan.schedule.lanes == lanes ? number * plan.request.vector_lanes + lane : number;
  };
  const Index in_group = unpacked_if(Lanes::kChannels, data.vector);
  const Index group = unpacked_if(Lanes::kGroups, data.bundle);
  return {group * data.side.channels + channel_of(data.side, in_group), in_group};
}

void locate_first_lane(const TilePlan& plan, const DataVector& data, const PatchBox& box,
                       Transfer& transfer) {
  transfer.extent[0] = 1;
  transfer.memory_stride[0] = 0;
  for (int a = 0; a < kAxes; ++a) {
    transfer.extent[1 + a] = box.extent[a];
    transfer.memory_stride[1 + a] = data.side.axis[a].step * data.layout.stride[2 + a];
  }
  locate_lane(plan, data, 0, transfer);
}

void locate_data(const TilePlan& plan, const DataVector& data, const PatchBox& box,
                 Index point_stride, Transfer& transfer) {
  locate_first_lane(plan, data, box, transfer);
  transfer.buffer_stride[0] = 0;
  for (int a = 0; a < kAxes; ++a) transfer.buffer_stride[1 + a] = box.stride(a) * point_stride;
  transfer.lanes = static_cast<int>(lanes_in_use(plan, data));

  // Usually the lanes are evenly spaced copies of the first.
  const Index last = transfer.lanes - 1;
  Index spacing = data.layout.stride[1];
  transfer.uniform = true;
  if (plan.schedule.lanes == Lanes::kChannels) {
    const Index first = channel_of(data.side, data.vector * plan.request.vector_lanes);
    transfer.uniform = first + last < data.side.channels;
  } else if (plan.schedule.lanes == Lanes::kGroups) {
    spacing *= data.side.channels;
  } else {
    transfer.uniform = same_place(data.unit.patches[0], data.unit.patches[last]);
    spacing = data.layout.stride[0];
  }
  if (transfer.uniform) {
    for (int l = 1; l <= last; ++l) transfer.offset[l] = transfer.offset[l - 1] + spacing;
  } else {
    for (int l = 1; l <= last; ++l) locate_lane(plan, data, l, transfer);
    note_if_uniform(transfer);
  }
}

kernels::LaneMask lanes_inside(const Transfer& transfer, int axis, Index index) {
  const auto is_inside = [&](int lane) { return transfer.valid[lane].axis[axis].contains(index); };
  unsigned lanes = is_inside(0) ? (1U << (transfer.uniform ? transfer.lanes : 1)) - 1 : 0;
  for (int l = 1; !transfer.uniform && l < transfer.lanes; ++l) lanes |= is_inside(l) ? 1U << l : 0;
  return static_cast<kernels::LaneMask>(lanes);
}

Index count_filter_vectors(const TilePlan& plan, const Slice& slice) {
  const Side& source = plan.request.sweep.source;
  const Index runs = source.phases * ceil_div(source.channels, plan.map.weight_run);
  const Index count = slice.bundles.size() * runs * slice.destinations.size();
  return plan.schedule.lanes == Lanes::kPatches ? ceil_div(count, plan.request.vector_lanes)
                                                : count;
}

void find_filter_vector(const TilePlan& plan, const Slice& slice, Index number,
                        FilterVector& filters) {
  const Sweep& sweep = plan.request.sweep;
  const Index lanes = plan.request.vector_lanes;
  const Index longest_run = plan.map.weight_run;
  const Index phase_runs = ceil_div(sweep.source.channels, longest_run);
  const Index runs = sweep.source.phases * phase_runs;
  const Index destinations = slice.destinations.size();
  const auto fill_lane = [&](int lane, Index entry) {
    const Index destination = entry % destinations;
    const Index run = entry / destinations % runs;
    const Index bundle = entry / destinations / runs;
    const Index channel = run % phase_runs * longest_run;
    const Index source = run / phase_runs * sweep.source.channels + channel;
    filters.run = lesser(longest_run, sweep.source.channels - channel);
    filters.lane[lane] = {slice.bundles.begin + bundle, source,
                          slice.destinations.begin + destination};
    filters.offset[lane] = plan.map.weight_layout.offset(bundle, source, destination);
  };
  if (plan.schedule.lanes == Lanes::kPatches) {
    const Index entries = slice.bundles.size() * runs * destinations;
    filters.lanes = static_cast<int>(lesser(lanes, entries - number * lanes));
    for (int l = 0; l < filters.lanes; ++l) fill_lane(l, number * lanes + l);
    return;
  }
  fill_lane(0, number);
  const bool by_group = plan.schedule.lanes == Lanes::kGroups;
  const auto packed = by_group ? &FilterVector::Lane::group : &FilterVector::Lane::destination;
  const Index first = filters.lane[0].*packed * lanes;
  const Index end = by_group ? sweep.groups : sweep.destination.virtual_channels();
  filters.lanes = static_cast<int>(lesser(lanes, end - first));
  for (int l = 0; l < filters.lanes; ++l) {
    filters.lane[l] = filters.lane[0];
    filters.lane[l].*packed = first + l;
  }
}

void locate_filters(const TilePlan& plan, const TensorLayout& layout, const FilterVector& filters,
                    Transfer& transfer) {
  const Sweep& sweep = plan.request.sweep;
  const Side& inputs = sweep.input_side();
  const Index group_outputs = (sweep.is_forward() ? sweep.destination : sweep.source).channels;
  const PatchBox box = filter_box(sweep);
  transfer.extent[0] = filters.run;
  transfer.memory_stride[0] = layout.stride[sweep.is_forward() ? 1 : 0];
  transfer.buffer_stride[0] = box.points() * plan.request.vector_lanes;
  for (int a = 0; a < kAxes; ++a) {
    transfer.extent[1 + a] = box.extent[a];
    transfer.memory_stride[1 + a] =
        box.extent[a] > 1 ? sweep.axis[a].tap_step * layout.stride[2 + a] : 0;
    transfer.buffer_stride[1 + a] = box.stride(a) * plan.request.vector_lanes;
  }
  transfer.lanes = filters.lanes;
  for (int l = 0; l < filters.lanes; ++l) {
    const FilterVector::Lane& lane = filters.lane[l];
    const Index input = sweep.is_forward() ? lane.source : lane.destination;
    const Index output = sweep.is_forward() ? lane.destination : lane.source;
    const Coordinates phase = phase_of(inputs, input);
    transfer.offset[l] = (lane.group * group_outputs + output) * layout.stride[0] +
                         channel_of(inputs, input) * layout.stride[1];
    transfer.valid[l].axis[0] = {0, filters.run};
    for (int a = 0; a < kAxes; ++a) {
      const SweepAxis& axis = sweep.axis[a];
      transfer.offset[l] += (axis.live_taps.begin + phase.at[a]) * layout.stride[2 + a];
      transfer.valid[l].axis[1 + a] = {
          0, phase.at[a] == 0 ? axis.taps : axis.taps_of_phase(phase.at[a])};
    }
  }
  note_if_uniform(transfer);
}

}  // namespace specconv::conv

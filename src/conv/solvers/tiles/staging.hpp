// Moves one vector's box between a caller's tensor and the workspace.
#pragma once

#include "conv/solvers/tiles/loops.hpp"

namespace specconv::conv {

template <class T>
inline constexpr T kNoBias[kernels::kMaxLanes] = {};

inline void mark_samples(const Unit& unit, unsigned lanes, Findings& findings) {
  for (; lanes != 0; lanes &= lanes - 1) {
    findings.mark_sample(unit.patch_in_lane(__builtin_ctz(lanes)).sample);
  }
}

// Moves a box as the run's round says: through a screen or a view, and through a merge.
template <class T>
class Stager {
 protected:
  Stager(const Run<T>& run, int worker) : run_(run), worker_(worker) {}

  const kernels::Mover<T>& mover_for(const TensorLayout& tensor) const {
    if constexpr (std::is_same_v<T, float>) {
      if (const auto* narrow = plan_.request.narrow.of[tensor.type]) return narrow->tensors;
    }
    return run_.kernels.transfers.tensors;
  }

  // Screens or views what was just gathered. `peaks` and `nans` are remove_outliers()'s.
  kernels::Outliers admit(Operand operand, kernels::Vectors<T> staged, T* peaks,
                          LaneMask* nans) const {
    const Round<T>& round = run_.round;
    const bool is_source = operand == Operand::kSource;
    if (!round.is_first()) {
      const kernels::View<T>& view = is_source ? round.source : round.factor;
      run_.kernels.guards.view(staged, view);
      if ((view.plus & kind::kZero) != 0) clear_padding(staged.data);
      return {};
    }
    if (plan_.request.is_oblivious || (is_source && !round.screens_source)) return {};
    const kernels::Outliers outliers =
        run_.kernels.screens.remove_outliers(staged, outlier_limit<T>(plan_), peaks, nans);
    if (outliers.lanes != 0) run_.findings.note_outliers(operand, outliers.kinds);
    return outliers;
  }

  // Where the results that a merge replaces are gathered.
  T* old_results() const { return plan_.map.spare.of<T>(run_.workspace, worker_); }

  // `bias` may be null. With `chosen`, the lanes that it lacks keep their old results.
  void merge_into(const kernels::Mover<T>& mover, void* tensor, kernels::Vectors<T> staged,
                  const T* bias, const LaneMask* chosen) const {
    T nothing[kernels::kMaxLanes];
    for (T& lane : nothing) lane = T(-0.0);
    run_.kernels.guards.merge(staged, old_results(), run_.round.merge, bias ? bias : nothing);
    if (chosen != nullptr) run_.kernels.guards.restore(staged, old_results(), chosen);
    mover.scatter(transfer_, staged.data, nothing, tensor);
  }

  const Run<T>& run_;
  const TilePlan& plan_ = static_cast<const TilePlan&>(run_.plan);
  int worker_;
  kernels::Transfer transfer_;

 private:
  void clear_padding(T* staged) const {
    constexpr Index kRun = 64;
    const auto& [runs, depth, height, width] = transfer_.extent;
    const Index* stride = transfer_.buffer_stride;
    const auto in_use = static_cast<LaneMask>((1U << transfer_.lanes) - 1);
    for (Index first = 0; first < width; first += kRun) {
      const Index count = lesser(kRun, width - first);
      LaneMask along[kRun];
      LaneMask masks[kRun];
      for (Index k = 0; k < count; ++k) along[k] = lanes_inside(transfer_, 3, first + k) & in_use;
      for (Index row = 0; row < runs * depth * height; ++row) {
        const Index at[] = {row / height / depth, row / height % depth, row % height};
        const LaneMask across =
            lanes_inside(transfer_, 1, at[1]) & lanes_inside(transfer_, 2, at[2]);
        for (Index k = 0; k < count; ++k) masks[k] = along[k] & across;
        T* start =
            staged + at[0] * stride[0] + at[1] * stride[1] + at[2] * stride[2] + first * stride[3];
        run_.kernels.screens.keep_lanes({start, count, stride[3]}, masks);
      }
    }
  }
};

// One worker's mover of data.
template <class T>
class DataStager : Stager<T> {
  using Stager<T>::run_;
  using Stager<T>::plan_;
  using Stager<T>::transfer_;

 public:
  DataStager(const Run<T>& run, int worker) : Stager<T>(run, worker) {}

  void load(Operand operand, const DataVector& data, const PatchBox& box,
            kernels::Vectors<T> staged) {
    T peaks[kernels::kMaxLanes] = {};
    gather(operand, data, box, staged);
    screen(operand, data.unit, staged, peaks, nullptr);
  }

  // The two halves of load().
  void gather(Operand operand, const DataVector& data, const PatchBox& box,
              kernels::Vectors<T> staged) {
    locate_data(plan_, data, box, staged.stride, transfer_);
    const void* tensor = operand == Operand::kSource ? run_.tensors.source : run_.tensors.cotangent;
    this->mover_for(data.layout).gather(transfer_, tensor, staged.data);
  }

  kernels::Outliers screen(Operand operand, const Unit& unit, kernels::Vectors<T> staged, T* peaks,
                           LaneMask* nans) const {
    const kernels::Outliers outliers = this->admit(operand, staged, peaks, nans);
    mark_samples(unit, outliers.lanes, run_.findings);
    return outliers;
  }

  // Stores results in the destination, with the bias or the epilogue. `chosen` is null for all of
  // them, or has a mask for each point.
  void store(const DataVector& data, const PatchBox& box, kernels::Vectors<T> staged,
             const LaneMask* chosen = nullptr) {
    const bool merges = !run_.round.is_first() || chosen != nullptr;
    const kernels::Mover<T>& mover = this->mover_for(data.layout);
    void* const destination = run_.tensors.destination;
    if (merges) {
      locate_data(plan_, data, box, run_.kernels.lanes, transfer_);
      mover.gather(transfer_, destination, this->old_results());
    }
    locate_data(plan_, data, box, staged.stride, transfer_);
    if (run_.tensors.epilogue != nullptr) {
      store_finished(data, staged);
      if (!merges) return;
      mover.gather(transfer_, destination, staged.data);
      return this->merge_into(mover, destination, staged, nullptr, chosen);
    }
    T bias[kernels::kMaxLanes] = {};
    spread_over_lanes(run_.tensors.bias, data, bias);
    if (merges) {
      const bool adds_bias = run_.round.is_first() || run_.round.adds_bias;
      return this->merge_into(mover, destination, staged, adds_bias ? bias : nullptr, chosen);
    }
    mover.scatter(transfer_, staged.data, bias, destination);
  }

 private:
  // `of_channels` may be null.
  void spread_over_lanes(const T* of_channels, const DataVector& data, T* of_lanes) const {
    for (int l = 0; of_channels != nullptr && l < transfer_.lanes; ++l) {
      of_lanes[l] = of_channels[channel_in_lane(plan_, data, l).real];
    }
  }

  void store_finished(const DataVector& data, kernels::Vectors<T> staged) const {
    kernels::Epilogue<T> epilogue = *run_.tensors.epilogue;
    T scale[kernels::kMaxLanes];
    T bias[kernels::kMaxLanes] = {};
    for (T& lane : scale) lane = 1;
    spread_over_lanes(epilogue.scale, data, scale);
    spread_over_lanes(epilogue.bias, data, bias);
    epilogue.scale = scale;
    epilogue.bias = bias;
    auto scatter = run_.kernels.epilogue.scatter;
    if constexpr (std::is_same_v<T, float>) {
      if (const auto* narrow = plan_.request.narrow.of[data.layout.type])
        scatter = narrow->finish_and_scatter;
    }
    scatter(transfer_, staged.data, epilogue, run_.tensors.destination);
  }
};

// One vector of a slice's filters, in a worker's stage on its way from or to a weight tensor.
template <class T>
class StagedFilters : Stager<T> {
  using Stager<T>::run_;
  using Stager<T>::plan_;
  using Stager<T>::transfer_;

 public:
  StagedFilters(const Run<T>& run, const Slice& slice, Index number, int worker)
      : Stager<T>(run, worker), stage_(plan_.map.stage.template of<T>(run.workspace, worker)) {
    find_filter_vector(plan_, slice, number, filters_);
  }

  void load() {
    T peaks[kernels::kMaxLanes] = {};
    locate_filters(plan_, plan_.request.weight, filters_, transfer_);
    run_.kernels.transfers.tensors.gather(transfer_, run_.tensors.weight, stage_);
    this->admit(Operand::kWeights, staged(), peaks, nullptr);
  }

  void store_gradient() {
    auto* const gradient = run_.tensors.weight_grad;
    locate_filters(plan_, plan_.request.weight_grad, filters_, transfer_);
    const kernels::Mover<T>& mover = run_.kernels.transfers.tensors;
    if (run_.round.is_first()) return mover.scatter(transfer_, stage_, kNoBias<T>, gradient);
    mover.gather(transfer_, gradient, this->old_results());
    this->merge_into(mover, gradient, staged(), nullptr, nullptr);
  }

  kernels::Vectors<T> staged() const {
    return {stage_, filters_.run * plan_.request.sweep.taps(), plan_.request.vector_lanes};
  }

  // Calls body(taps, their offset in the slice) for each source channel of the run. A backward
  // sweep's filters are flipped by reading them with negative strides.
  template <class Body>
  void for_each_filter(const Body& body) const {
    const Sweep& sweep = plan_.request.sweep;
    const Index lanes = plan_.request.vector_lanes;
    const PatchBox box = filter_box(sweep);
    const Index step = sweep.is_forward() ? lanes : -lanes;
    kernels::Tile<T> taps{nullptr,
                          {box.stride(0) * step, box.stride(1) * step, step},
                          {box.extent[0], box.extent[1], box.extent[2]}};
    for (Index i = 0; i < filters_.run; ++i) {
      taps.data =
          stage_ + (sweep.is_forward() ? i * box.points() : (i + 1) * box.points() - 1) * lanes;
      body(taps, filters_.offset[0] + i * plan_.map.weight_layout.source_stride);
    }
  }

  // Under Lanes::kPatches, filters are staged side by side, but the slice keeps them as scalars.
  bool are_scalars() const { return plan_.schedule.lanes == Lanes::kPatches; }

  // The transfer between those scalars and a packed vector of filters.
  const kernels::Transfer& locate_scalars() {
    const Index points = plan_.tiling.filter_points;
    const Index parts = plan_.tiling.parts;
    const Index lanes = plan_.request.vector_lanes;
    transfer_ = {{1, 1, points, parts},
                 {0, 0, plan_.map.weight_layout.point_stride, 1},
                 {0, 0, parts * lanes, lanes},
                 filters_.lanes,
                 true,
                 {},
                 {{{{0, 1}, {0, 1}, {0, points}, {0, parts}}}}};
    for (int l = 0; l < filters_.lanes; ++l) transfer_.offset[l] = filters_.offset[l];
    return transfer_;
  }

 private:
  T* stage_;
  FilterVector filters_{};
};

// Shares out a slice's vectors of filters, and calls body(staged filters, worker).
template <class T, class Body>
void for_each_filter_vector(const Run<T>& run, const SliceStep& slice, const Body& body) {
  const Index count = count_filter_vectors(static_cast<const TilePlan&>(run.plan), slice);
  slice.workers.team.split(count, [&](int worker, Range share) {
    for (Index number = share.begin; number < share.end; ++number) {
      StagedFilters<T> filters(run, slice, number, worker);
      body(filters, worker);
    }
  });
}

// A slice's weights, ready for the product: the prepared ones, or else those that fill(buffer)
// makes now. Null if the run has no destination.
template <class T, class Fill>
const T* find_weights(const Run<T>& run, const SliceStep& slice, const Fill& fill) {
  const Region& region = static_cast<const TilePlan&>(run.plan).map.weights;
  if (run.tensors.destination == nullptr) return nullptr;
  if (run.tensors.prepared != nullptr) {
    return reinterpret_cast<const T*>(run.tensors.prepared + slice.number * region.size);
  }
  const PhaseTimer timer(run.context, SC_CONV_PHASE_KERNELS, slice.workers.owner);
  T* weights = region.of<T>(run.workspace, slice.workers.owner);
  fill(weights);
  return weights;
}

// Calls fill(slice, buffer) for each slice's place among the prepared weights.
template <class T, class Fill>
void prepare_slices(const Run<T>& run, std::byte* prepared, const Fill& fill) {
  const auto& plan = static_cast<const TilePlan&>(run.plan);
  for_each_slice(run, 1, [&](const SliceStep& slice) {
    fill(slice, reinterpret_cast<T*>(prepared + slice.number * plan.map.weights.size));
  });
}

}  // namespace specconv::conv

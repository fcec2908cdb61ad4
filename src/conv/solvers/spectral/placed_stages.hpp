// The data stages of a plan that is_placed. They need neither the stage nor notes on windows, and
// leave any data that is not ordinary to the stages that have both.
#pragma once

#include "conv/guards/survey.hpp"
#include "conv/solvers/spectral/transforms.hpp"
#include "conv/solvers/tiles/loops.hpp"

namespace specconv::conv {

template <class T>
class PlacedStages {
  using Step = BlockStep<T>;

 public:
  // `share` is that of kernels::Ordinary.
  PlacedStages(const Run<T>& run, const Transforms<T>& transforms, T share)
      : run_(run), share_(share) {
    if (!plan_.is_placed || !run.round.is_first()) return;
    // Weights that are whole, of one sign or with dead taps have their results corrected.
    const WeightFacts* const facts = run.tensors.destination != nullptr ? run.facts : nullptr;
    if (facts != nullptr && (facts->absent != 0 || facts->has_dead_taps)) return;
    kernels_ = &transforms.placed();
  }

  bool may_run() const { return kernels_ != nullptr; }

  // These two return whether the data was ordinary, and so is loaded.
  bool load_source(const Step& block, Index number, Range vectors) const {
    const Unit unit = block.unit(number);
    const Patch& patch = *unit.patches;
    kernels::Ordinary<T> ordinary{limit_, share_, {}};
    for (int a = 1; a < kAxes && run_.tensors.destination != nullptr; ++a) {
      ordinary.results[a - 1] = request_.sweep.axis[a].extent - patch.origin[a];
    }
    const DataVector first{request_.sweep.source, request_.source, unit, block.bundle,
                           vectors.begin};
    return kernels_->of_data(
        locate(first, source_box(plan_, patch), vectors), typed<T>(run_.tensors.source),
        spectra_in(map_.source, map_.source_layout, block, patch, vectors.begin), ordinary);
  }

  bool load_cotangent(const Step& block, Index unit, Range vectors) const {
    return kernels_->of_factor(destination_tiles(request_.cotangent, block, unit, vectors),
                               typed<T>(run_.tensors.cotangent),
                               destination_spectra(block, unit, vectors), {limit_, 0, {}});
  }

  // For a unit whose source was ordinary.
  void store_destination(const Step& block, Index unit, Range vectors) const {
    const Index channel =
        block.bundle * request_.sweep.destination.channels + vectors.begin * request_.vector_lanes;
    kernels_->inverse(destination_tiles(request_.destination, block, unit, vectors),
                      destination_spectra(block, unit, vectors),
                      run_.tensors.epilogue_or_bias().from(channel, 0, request_.sum_type),
                      typed<T>(run_.tensors.destination));
  }

 private:
  kernels::PlacedTiles locate(const DataVector& first, const PatchBox& box, Range vectors) const {
    kernels::Transfer at;
    locate_first_lane(plan_, first, box, at);
    const Range* valid = at.valid[0].axis;
    const Index* tiles = first.unit.patches->tiles;
    const Index lanes = request_.vector_lanes;
    return {at.offset[0],
            {at.memory_stride[2], at.memory_stride[3]},
            {valid[1].size() > 0 ? valid[2] : Range{}, valid[3]},
            {tiles[1], tiles[2]},
            lesser(vectors.end * lanes, first.side.channels) - vectors.begin * lanes};
  }

  kernels::PlacedTiles destination_tiles(const TensorLayout& layout, const Step& block,
                                         Index number, Range vectors) const {
    const Unit unit = block.unit(number);
    return locate({request_.sweep.destination, layout, unit, block.bundle, vectors.begin},
                  destination_box(plan_, *unit.patches), vectors);
  }

  kernels::TileSpectra<T> spectra_in(const Region& region, const BlockLayout& layout,
                                     const Step& block, const Patch& patch, Index vector) const {
    return {region.of<T>(run_.workspace, block.workers.owner) +
                patch.first_slot * layout.slot_stride + vector * layout.vector_stride,
            layout.slot_stride, layout.point_stride};
  }

  kernels::TileSpectra<T> destination_spectra(const Step& block, Index unit, Range vectors) const {
    return spectra_in(map_.destination, map_.destination_layout, block, *block.unit(unit).patches,
                      vectors.begin - block.destinations.begin);
  }

  const Run<T>& run_;
  const SpectralPlan& plan_ = static_cast<const SpectralPlan&>(run_.plan);
  const Request& request_ = plan_.request;
  const MemoryMap& map_ = plan_.map;
  const T limit_ = outlier_limit<T>(plan_);
  const T share_;
  const kernels::PlacedTransforms<T>* kernels_ = nullptr;
};

}  // namespace specconv::conv

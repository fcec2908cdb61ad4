// From a block's patches to their spectra, and back.
#pragma once

#include "conv/guards/windows/results.hpp"
#include "conv/solvers/spectral/placed_stages.hpp"
#include "conv/solvers/tiles/staging.hpp"

namespace specconv::conv {

template <class T>
class DataStages {
  using Step = BlockStep<T>;

 public:
  DataStages(const Run<T>& run, const Transforms<T>& transforms)
      : run_(run), transforms_(transforms) {}

  void load_source(const Step& block, Band band = Band::kAll) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_LOAD, block.workers.owner);
    if (band == Band::kAll && load_ordinary_units(block)) return;
    block.for_each_unit(
        {0, plan_.tiling.source_vectors}, [&](int worker, Index number, Range vectors) {
          const UnitNotes<T> notes = notes_of(block, number);
          if (!notes.has(band) || is_ordinary(notes)) return;
          const Unit unit = block.unit(number);
          const PatchBox box = source_box(plan_, *unit.patches);
          const kernels::Vectors<T> staged = stage(box, worker);
          SourceLoader<T> loader(run_, notes, band, vectors, worker);
          for (Index vector = vectors.begin; vector < vectors.end; ++vector) {
            loader.load({request_.sweep.source, request_.source, unit, block.bundle, vector}, box,
                        staged);
            T* spectra = map_.source.of<T>(run_.workspace, block.workers.owner) +
                         vector * sources_.vector_stride;
            for_each_tile(*unit.patches, {staged.data, box, plan_.schedule.tile}, sources_, spectra,
                          [&](const auto& tile, auto spectrum) {
                            transforms_.of_data(tile, spectrum, worker);
                          });
          }
        });
  }

  void load_cotangent(const Step& block) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_LOAD, block.workers.owner);
    block.for_each_unit(block.destinations, [&](int worker, Index number, Range vectors) {
      if (placed_.may_run() && placed_.load_cotangent(block, number, vectors)) return;
      const Unit unit = block.unit(number);
      const PatchBox box = destination_box(plan_, *unit.patches);
      const kernels::Vectors<T> staged = stage(box, worker);
      DataStager<T> stager(run_, worker);
      for (Index vector = vectors.begin; vector < vectors.end; ++vector) {
        stager.load(Operand::kCotangent,
                    {request_.sweep.destination, request_.cotangent, unit, block.bundle, vector},
                    box, staged);
        for_each_tile(*unit.patches, {staged.data, box, plan_.tiling.step}, cotangents_,
                      destination(block, vector, cotangents_),
                      [&](const auto& tile, auto spectrum) {
                        transforms_.of_factor(tile, spectrum, worker);
                      });
      }
    });
  }

  void store_destination(const Step& block, Band band = Band::kAll) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_STORE, block.workers.owner);
    block.for_each_unit(block.destinations, [&](int worker, Index number, Range vectors) {
      const UnitNotes<T> notes = notes_of(block, number);
      if (!notes.has(band)) return;
      if (is_ordinary(notes)) return placed_.store_destination(block, number, vectors);
      const Unit unit = block.unit(number);
      const PatchBox box = destination_box(plan_, *unit.patches);
      const kernels::Vectors<T> staged = stage(box, worker);
      ResultStorer<T> storer(run_, notes, band, *unit.patches, worker);
      for (Index vector = vectors.begin; vector < vectors.end; ++vector) {
        for_each_tile(
            *unit.patches, {staged.data, box, plan_.tiling.step}, map_.destination_layout,
            destination(block, vector, map_.destination_layout),
            [&](const auto& tile, auto spectrum) { transforms_.invert(spectrum, tile, worker); });
        storer.store({request_.sweep.destination, request_.destination, unit, block.bundle, vector},
                     staged);
      }
    });
  }

  // Results that drowned in the rounding of far larger values are made again without those.
  template <class Multiply>
  void for_each_further_band(const Step& block, const Multiply& multiply) const {
    if (!bands_.are_kept_apart()) return;
    bool is_overwritten = false;
    while (start_further_band(block) && !should_stop(plan_, run_.context)) {
      load_source(block, Band::kSmaller);
      multiply();
      store_destination(block, Band::kSmaller);
      is_overwritten = true;
    }
    if (is_overwritten && plan_.keeps_source() && plan_.blocking.destination_slices > 1) {
      load_source(block);
    }
  }

 private:
  struct StagedPatch {
    T* data;
    const PatchBox& box;
    const Index (&tile_extent)[kAxes];
  };

  bool keeps_notes() const { return run_.tensors.destination != nullptr && !request_.is_oblivious; }
  bool is_ordinary(const UnitNotes<T>& notes) const {
    return keeps_notes() && notes.of_unit().is_ordinary;
  }

  // Returns whether all units were ordinary. Each is judged alone, since the staged way may refine
  // its results, and no sample may change a bit of another.
  bool load_ordinary_units(const Step& block) const {
    for (Index i = 0; keeps_notes() && i < block.units.size(); ++i) {
      notes_of(block, i).start(placed_.may_run());
    }
    if (!placed_.may_run()) return false;
    bool are_all_ordinary = true;
    block.for_each_unit({0, plan_.tiling.source_vectors}, [&](int, Index number, Range vectors) {
      if (placed_.load_source(block, number, vectors)) return;
      __atomic_store_n(&are_all_ordinary, false, __ATOMIC_RELAXED);
      if (!keeps_notes()) return;
      __atomic_store_n(&notes_of(block, number).of_unit().is_ordinary, false, __ATOMIC_RELAXED);
    });
    return are_all_ordinary;
  }

  kernels::Vectors<T> stage(const PatchBox& box, int worker) const {
    return {map_.stage.of<T>(run_.workspace, worker), box.points(), run_.kernels.lanes};
  }

  // The destination's sums, or the cotangent's spectra.
  T* destination(const Step& block, Index vector, const BlockLayout& layout) const {
    return map_.destination.of<T>(run_.workspace, block.workers.owner) +
           (vector - block.destinations.begin) * layout.vector_stride;
  }

  UnitNotes<T> notes_of(const Step& block, Index unit) const {
    return {run_, plan_.windows, bands_, block.workers.owner, unit};
  }

  bool start_further_band(const Step& block) const {
    bool any = false;
    for (Index i = 0; i < block.units.size(); ++i) any |= notes_of(block, i).start_further_band();
    return any;
  }

  // Calls body(tile, its spectrum).
  template <class Body>
  void for_each_tile(const Patch& patch, const StagedPatch& staged, const BlockLayout& layout,
                     T* spectra, const Body& body) const {
    const Index lanes = run_.kernels.lanes;
    const Index* step = plan_.tiling.step;
    const Index stride[kAxes] = {staged.box.stride(0) * lanes, staged.box.stride(1) * lanes, lanes};
    const auto& [depth, height, width] = staged.tile_extent;
    kernels::Tile<T> tile = transforms_.compacted(
        {staged.data, {stride[0], stride[1], stride[2]}, {depth, height, width}});
    Index slot = patch.first_slot;
    for (Index i = 0; i < patch.tiles[0]; ++i) {
      for (Index j = 0; j < patch.tiles[1]; ++j) {
        for (Index k = 0; k < patch.tiles[2]; ++k, ++slot) {
          tile.data =
              staged.data + i * step[0] * stride[0] + j * step[1] * stride[1] + k * step[2] * lanes;
          body(tile,
               kernels::Spectrum<T>{spectra + slot * layout.slot_stride, layout.point_stride});
        }
      }
    }
  }

  const Run<T>& run_;
  const SpectralPlan& plan_ = static_cast<const SpectralPlan&>(run_.plan);
  const Request& request_ = plan_.request;
  const MemoryMap& map_ = plan_.map;
  const BlockLayout sources_ = plan_.packed(map_.source_layout);
  const BlockLayout cotangents_ = plan_.packed(map_.destination_layout);
  const Transforms<T>& transforms_;
  const Bands<T> bands_{run_};
  const PlacedStages<T> placed_{run_, transforms_, bands_.are_kept_apart() ? bands_.width() : 0};
};

}  // namespace specconv::conv

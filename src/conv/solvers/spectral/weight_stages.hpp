// From weights to a slice's spectra, and from their gradient back.
#pragma once

#include "conv/solvers/spectral/int16_products.hpp"
#include "conv/solvers/spectral/transforms.hpp"
#include "conv/solvers/tiles/staging.hpp"

namespace specconv::conv {

template <class T>
class WeightStages {
 public:
  WeightStages(const Run<T>& run, const Transforms<T>& transforms)
      : run_(run), transforms_(transforms) {}

  // The prepared spectra, or else new ones.
  const T* spectra_of(const SliceStep& slice) const {
    return find_weights(run_, slice, [&](T* to) { transform(slice, to); });
  }

  void transform(const SliceStep& slice, T* spectra) const {
    for_each_filter_vector(run_, slice, [&](StagedFilters<T>& filters, int worker) {
      filters.load();
      rescale(filters);
      filters.for_each_filter([&](const kernels::Tile<T>& taps, Index offset) {
        auto spectrum = place_of(filters, spectra + plan_.packed(offset), worker);
        spectrum.stride = plan_.packed(spectrum.stride);
        transforms_.of_factor(transforms_.compacted(taps), spectrum, worker);
        if (!filters.are_scalars()) return;
        run_.kernels.transfers.tensors.scatter(filters.locate_scalars(), spectrum.data, kNoBias<T>,
                                               spectra);
      });
    });
    round_to_int16(run_, slice, spectra);
  }

  void invert_gradient(const SliceStep& slice) const {
    const PhaseTimer timer(run_.context, SC_CONV_PHASE_GRADIENT, slice.workers.owner);
    T* const gradient = plan_.map.gradient.of<T>(run_.workspace, slice.workers.owner);
    for_each_filter_vector(run_, slice, [&](StagedFilters<T>& filters, int worker) {
      filters.for_each_filter([&](const kernels::Tile<T>& taps, Index offset) {
        const auto spectrum = place_of(filters, gradient + offset, worker);
        if (filters.are_scalars()) {
          run_.kernels.transfers.tensors.gather(filters.locate_scalars(), gradient, spectrum.data);
        }
        transforms_.invert(spectrum, transforms_.compacted(taps), worker);
      });
      rescale(filters);
      filters.store_gradient();
    });
  }

 private:
  void rescale(const StagedFilters<T>& filters) const {
    if (transforms_.scale() != 1) run_.kernels.screens.scale(filters.staged(), transforms_.scale());
  }

  // Scalars pass through the worker's own spectrum.
  kernels::Spectrum<T> place_of(const StagedFilters<T>& filters, T* in_slice, int worker) const {
    if (!filters.are_scalars()) return {in_slice, plan_.map.weight_layout.point_stride};
    return {plan_.spectrum.of<T>(run_.workspace, worker), plan_.tiling.parts * run_.kernels.lanes};
  }

  const Run<T>& run_;
  const SpectralPlan& plan_ = static_cast<const SpectralPlan&>(run_.plan);
  const Transforms<T>& transforms_;
};

}  // namespace specconv::conv

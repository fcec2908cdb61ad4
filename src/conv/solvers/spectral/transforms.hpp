// A method's transforms, set up for one plan's tile.
#pragma once

#include "base/turns.hpp"
#include "conv/solvers/spectral/method.hpp"

namespace specconv::conv {

template <class T>
class Transforms {
  using Spectrum = kernels::Spectrum<T>;
  using Tile = kernels::Tile<T>;

 public:
  // Fills the workspace's twiddles.
  explicit Transforms(const Run<T>& run)
      : plan_(static_cast<const SpectralPlan&>(run.plan)),
        kernels_(plan_.method().kernels.template of<T>().choose(run.kernels)),
        workspace_(run.workspace) {
    basis_.rank = plan_.rank;
    int next_plain = 0;
    int next_transformed = kAxes - basis_.rank;
    for (int a = 0; a < kAxes; ++a) {
      const int place = plan_.schedule.tile[a] > 1 ? next_transformed++ : next_plain++;
      axis_order_[place] = a;
      basis_.size[place] = plan_.schedule.tile[a];
    }
    if (!plan_.method().is_fourier) return;
    scale_ = 1 / static_cast<T>(product_of(plan_.schedule.tile));
    T* next = plan_.twiddles.of<T>(workspace_);
    for (int a = 0; a < kAxes; ++a) {
      if (basis_.size[a] <= kernels::kLargestFftCodelet) continue;
      fill_roots(basis_.size[a], next);
      basis_.twiddles[a] = next;
      next += 2 * basis_.size[a];
    }
  }

  // The tile with its transformed axes last, as the functions below take it.
  Tile compacted(const Tile& tile) const {
    Tile result = tile;
    for (int a = 0; a < kAxes; ++a) {
      result.stride[a] = tile.stride[axis_order_[a]];
      result.extent[a] = tile.extent[axis_order_[a]];
    }
    return result;
  }

  void of_data(const Tile& tile, Spectrum spectrum, int worker) const {
    forward(kernels_.of_data, tile, spectrum, worker);
  }

  // A factor is what the data is multiplied by: weights, or a cotangent.
  void of_factor(const Tile& tile, Spectrum spectrum, int worker) const {
    forward(kernels_.of_factor, tile, spectrum, worker);
  }

  void invert(Spectrum spectrum, const Tile& tile, int worker) const {
    kernels_.inverse(basis_, tile, spectrum, scratch(worker));
  }

  // Makes up for what the transforms leave out. It is applied to weights and their gradient.
  T scale() const { return scale_; }

  const kernels::ProductKernels<T>& products() const { return kernels_.products; }

  // For a plan that is_placed.
  const kernels::PlacedTransforms<T>& placed() const { return *kernels_.placed(basis_.size[2]); }

 private:
  T* scratch(int worker) const { return plan_.scratch.of<T>(workspace_, worker); }

  void forward(kernels::Transform<T> transform, const Tile& tile, Spectrum spectrum,
               int worker) const {
    if constexpr (std::is_same_v<T, float>) {
      if (const auto* narrow = plan_.request.narrow.of[plan_.product_type]) {
        const Index lanes = plan_.request.vector_lanes;
        float* const parts = plan_.spectrum.of<float>(workspace_, worker);
        transform(basis_, tile, {parts, 2 * lanes}, scratch(worker));
        return narrow->pair(
            {parts, parts + lanes, 2 * lanes, spectrum.data, spectrum.stride, plan_.frequencies()});
      }
    }
    transform(basis_, tile, spectrum, scratch(worker));
    if (kernels_.convert != nullptr) kernels_.convert(spectrum, plan_.frequencies());
  }

  // Each root is the product of a coarse one and a fine one, which saves most of the series.
  static void fill_roots(Index size, T* roots) {
    constexpr Index kFine = 32;
    CosSin fine[kFine];
    for (Index k = 0; k < kFine; ++k) fine[k] = cos_sin_of_turns(k, size);
    for (Index first = 0; first < size; first += kFine) {
      const CosSin coarse = cos_sin_of_turns(first, size);
      for (Index k = 0; k < lesser(kFine, size - first); ++k) {
        *roots++ = static_cast<T>(coarse.cos * fine[k].cos - coarse.sin * fine[k].sin);
        *roots++ = static_cast<T>(-coarse.sin * fine[k].cos - coarse.cos * fine[k].sin);
      }
    }
  }

  const SpectralPlan& plan_;
  MethodKernels<T> kernels_;
  std::byte* workspace_;
  kernels::Basis<T> basis_{};
  int axis_order_[kAxes] = {};
  T scale_ = 1;
};

}  // namespace specconv::conv

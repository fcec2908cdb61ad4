// Spectral solvers multiply in a transform domain. They share one pipeline, and each is a Method:
// the tiles that it takes, its transforms and its product.
#pragma once

#include "conv/guards/windows/map.hpp"
#include "conv/solvers/tiles/search.hpp"

namespace specconv::conv {

template <class T>
struct MethodKernels {
  kernels::Transform<T> of_data;
  kernels::Transform<T> of_factor;  // weights, or a cotangent
  kernels::Transform<T> inverse;
  // Null, or a change of form that follows either forward transform.
  void (*convert)(kernels::Spectrum<T> spectrum, Index frequencies);
  const kernels::ProductKernels<T>& products;
  // Null, or as WinogradKernels::placed.
  const kernels::PlacedTransforms<T>* (*placed)(Index size) = nullptr;
};

template <class T>
struct KernelChoice {
  MethodKernels<T> (*choose)(const kernels::Table<T>& table);
};

struct Method : Solver {
  // A Fourier transform is circular, has complex frequencies and twiddles, and is not normalised.
  bool is_fourier;
  // For an axis that is transformed, as are `rank` in all. Empty if the method cannot take it.
  TileSizes (*tile_sizes)(const SweepAxis& axis, int rank);
  // Null, or whether a tile keeps the method's error bound.
  bool (*is_accurate)(const Request& request, const Index (&tile)[kAxes]);
  // The transforms' part of the solver's relative_error, in units of the sums' last place. It is
  // at least 1.5 times the most that was measured with one nonzero weight, the worst case.
  double (*error_of)(const Index (&tile)[kAxes]);
  // Counts one pass of a transform, along an axis of `size`.
  void (*count_pass)(WorkCounts& counts, double points, Index size);
  // Null, or counts the conversion of transformed points.
  void (*count_conversion)(WorkCounts& counts, double points);
  // Counts terms of a product: in a matrix product with this register block, or else lane by lane.
  void (*count_terms)(WorkCounts& counts, double terms, const kernels::RegisterBlock* block);
  PerPrecision<KernelChoice> kernels;
  // Null, or the most terms that may share a scale in int16 under this tile, which may be none.
  Index (*most_int16_terms)(const Index (&tile)[kAxes]) = nullptr;
};

extern const Method kWinograd, kWinogradInFloat32;
extern const Method kFft, kFftInFloat32;
extern const Method kPhasor, kPhasorInFloat32;

struct SpectralPlan : TilePlan {
  int rank;            // axes that are transformed
  bool is_placed;      // ordinary data is transformed where it lies, without the stage
  Index int16_chunks;  // of the sources, each with its own scales; 0 keeps to float32
  Region twiddles;
  Region spectrum, scratch;  // of a worker
  Region int16_scratch;
  WindowMap windows;

  const Method& method() const { return static_cast<const Method&>(*solver); }
  Index frequencies() const { return tiling.filter_points; }

  kernels::Int16Panel int16_panel(Index chunk) const {
    const kernels::Int16Panel whole{map.weight_layout.source_stride, 1, tiling.parts * sources(), 0,
                                    method().is_fourier};
    return whole.chunk(chunk, int16_chunks);
  }
  // A gradient sums over a block's tiles, and a short sum does not pay for its rounding.
  bool rounds_gradient_of(Index slots) const {
    constexpr Index kLeastSlots = 24;
    return int16() != nullptr && slots >= kLeastSlots;
  }

  // Layouts count real and imaginary parts, but narrow products keep both in one float.
  Index packed(Index parts) const { return has_narrow_products() ? parts / 2 : parts; }
  BlockLayout packed(const BlockLayout& layout) const {
    return {packed(layout.slot_stride), packed(layout.vector_stride), packed(layout.point_stride)};
  }

  void make_tiling();
  WorkCounts least_work() const;
  bool map_memory(Index cap_bytes);
};

// What every method's Solver is made of.
bool has_any_tile(const Method& method, const Request& request);
void search_spectral(const Solver& solver, const Request& request, Candidates& candidates);
WorkCounts count_spectral_work(const SweepPlan& plan);
double largest_spectral_operand(const Request& request);
double spectral_error(const SweepPlan& plan);
template <class T>
void prepare_spectra(const Run<T>& run, std::byte* prepared);
template <class T>
void run_pipeline(const Run<T>& run);

constexpr Solver spectral_solver(const char* name, sc_algorithm algorithm, bool is_automatic,
                                 TypeSet multiplies_in,
                                 decltype(Solver::applies) applies = applies_always) {
  return {.name = name,
          .algorithm = algorithm,
          .is_automatic = is_automatic,
          .types = {kRealsAndBfloat16, multiplies_in, kRealsAndBfloat16},
          .applies = applies,
          .search = search_spectral,
          .count_work = count_spectral_work,
          .largest_operand = largest_spectral_operand,
          .relative_error = spectral_error,
          .routines = SPECCONV_ROUTINES(prepare_spectra, run_pipeline),
          .has_epilogue = true,
          .prepare_alike = slice_and_tile_alike,
          .refit = refit_tiles};
}

}  // namespace specconv::conv

// Winograd's minimal filtering: Toom-Cook transforms on 4, 6 or 8 points, and real products.
#include "base/failure.hpp"
#include "conv/solvers/spectral/method.hpp"

namespace specconv::conv {
namespace {

constexpr Index kMostTaps = 7;

TileSizes tile_sizes(const SweepAxis& axis, int /*rank*/) {
  TileSizes sizes;
  for (const int size : kernels::kWinogradSizes) {
    if (size <= axis.taps) continue;
    sizes.size[sizes.count++] = size;
    if (size - axis.taps + 1 >= axis.extent) break;
  }
  return sizes;
}

// Rounding error multiplies from axis to axis.
double error_growth(const Index (&tile)[kAxes]) {
  // By half the size: the norms of the three transforms, multiplied at each point.
  constexpr double kGrowth[] = {1, 1, 1.3, 2.3, 5};
  double growth = 1;
  for (const Index size : tile) growth *= kGrowth[size / 2];
  return growth;
}

bool is_accurate(const Request& request, const Index (&tile)[kAxes]) {
  constexpr double kMostGrowth = 27;
  return request.sum_bytes > 4 || error_growth(tile) <= kMostGrowth;
}

// Rounding error grows with the root of the terms, and the inverse transform magnifies it.
Index most_int16_terms(const Index (&tile)[kAxes]) {
  const double growth = error_growth(tile);
  constexpr double kMostGrowth = 6;  // for a weight gradient, however few its terms
  return growth <= kMostGrowth ? static_cast<Index>(kernels::kMostInt16Terms / (growth * growth))
                               : 0;
}

// The worst result errs by more than the mean one that error_growth() follows.
double error_of(const Index (&tile)[kAxes]) {
  constexpr double kGrowth[] = {1, 1, 1.6, 4.2, 11.5};
  double error = 4.5;
  for (const Index size : tile) error *= kGrowth[size / 2];
  return error;
}

sc_status applies(const Solver& solver, const Request& request, sc_error* error) {
  if (has_any_tile(static_cast<const Method&>(solver), request)) return SC_OK;
  std::int64_t taps[kAxes];
  int count = 0;
  for (const SweepAxis& axis : request.sweep.axis) {
    if (axis.taps > 1) taps[count++] = axis.taps;
  }
  return Failure(error, SC_UNSUPPORTED)
         << "winograd cannot take a kernel of " << ShapeText{taps, count}
         << " taps (after striding): its limit is " << kMostTaps
         << " to an axis, and fewer in float32 3-D, where it would lose too much accuracy";
}

void count_pass(WorkCounts& counts, double points, Index /*size*/) {
  counts.add(kWinogradPoint, points);
}

void count_terms(WorkCounts& counts, double terms, const kernels::RegisterBlock* block) {
  counts.add(block != nullptr ? kMultiplyAdd : kLaneProduct, terms);
}

template <class T>
MethodKernels<T> choose_kernels(const kernels::Table<T>& table) {
  return {
      table.winograd.of_data, table.winograd.of_factor, table.winograd.inverse, nullptr, table.real,
      table.winograd.placed};
}

}  // namespace

constexpr Method kWinograd = {
    spectral_solver("winograd", SC_ALGORITHM_WINOGRAD, true, kReals, applies),
    /*is_fourier=*/false,
    tile_sizes,
    is_accurate,
    error_of,
    count_pass,
    /*count_conversion=*/nullptr,
    count_terms,
    {{choose_kernels<float>}, {choose_kernels<double>}},
    most_int16_terms,
};
constinit const Method kWinogradInFloat32 = in_float32(kWinograd);

}  // namespace specconv::conv

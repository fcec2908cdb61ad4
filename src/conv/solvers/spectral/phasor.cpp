// The real FFT, with products in polar form: magnitudes multiply and angles subtract.
#include "conv/solvers/spectral/fft.hpp"

namespace specconv::conv {
namespace {

// A magnitude and an angle have more rounding error than a real and an imaginary part.
double error_of(const Index (&tile)[kAxes]) { return 1.5 * fft_error_of(tile); }

void count_conversion(WorkCounts& counts, double points) {
  counts.add(kPolarConversion, points / 2);
}

void count_terms(WorkCounts& counts, double terms, const kernels::RegisterBlock* /*block*/) {
  counts.add(kPolarMultiplyAdd, terms);
}

template <class T>
MethodKernels<T> choose_kernels(const kernels::Table<T>& table) {
  return {table.fft.forward, table.fft.forward, table.fft.inverse, table.polar.from_rectangular,
          table.polar.products};
}

}  // namespace

// It is never automatic: the polar product does all the work of the rectangular one, and more.
constexpr Method kPhasor = {
    spectral_solver("phasor", SC_ALGORITHM_PHASOR, false, kReals),
    /*is_fourier=*/true,
    fft_tile_sizes,
    /*is_accurate=*/nullptr,
    error_of,
    count_fft_pass,
    count_conversion,
    count_terms,
    {{choose_kernels<float>}, {choose_kernels<double>}},
};
constinit const Method kPhasorInFloat32 = in_float32(kPhasor);

}  // namespace specconv::conv

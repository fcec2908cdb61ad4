// The real FFT, with complex products in rectangular form.
#include "conv/solvers/spectral/fft.hpp"

namespace specconv::conv {
namespace {

// Past the small sizes, which are all tried, there are four to an octave.
Index next_size(Index size) {
  do {
    Index step = size < 64 ? 2 : 4;
    while (size >= 128 && step * 8 <= size) step *= 2;
    size = (size / step + 1) * step;
  } while (!kernels::is_fft_size(size));
  return size;
}

void count_terms(WorkCounts& counts, double terms, const kernels::RegisterBlock* block) {
  if (block == nullptr) return counts.add(kLaneProduct, terms * 2);
  counts.add(kMultiplyAdd, terms * real(block->multiplications));
}

// Its transforms are orthogonal, and so magnify no error.
Index most_int16_terms(const Index (&/*tile*/)[kAxes]) { return kernels::kMostInt16Terms; }

template <class T>
MethodKernels<T> choose_kernels(const kernels::Table<T>& table) {
  return {table.fft.forward, table.fft.forward, table.fft.inverse, nullptr, table.complex};
}

}  // namespace

// A larger size is worth trying only if it needs fewer tiles.
TileSizes fft_tile_sizes(const SweepAxis& axis, int rank) {
  const Index largest = rank == 1   ? greater<Index>(64, 16 * axis.taps)
                        : rank == 2 ? greater<Index>(64, 5 * axis.taps)
                                    : greater<Index>(20, 4 * axis.taps);
  TileSizes sizes;
  Index fewest_tiles = axis.extent + 1;
  for (Index size = next_size(axis.taps - 1); size <= largest && fewest_tiles > 1;
       size = next_size(size)) {
    const Index tiles = size >= axis.whole_size() ? 1 : ceil_div(axis.extent, size - axis.taps + 1);
    if (tiles >= fewest_tiles) continue;
    fewest_tiles = tiles;
    sizes.count = lesser(sizes.count + 1, TileSizes::kMost);
    sizes.size[sizes.count - 1] = size;
  }
  return sizes;
}

double fft_error_of(const Index (&tile)[kAxes]) { return 4 + log2_of(product_of(tile)); }

void count_fft_pass(WorkCounts& counts, double points, Index size) {
  counts.add(kFftPoint, points);
  counts.add(kFftButterfly, points * log2_of(size));
  if (size > kernels::kLargestFftCodelet) counts.add(kLargeFftPoint, points);
}

constexpr Method kFft = {
    spectral_solver("fft", SC_ALGORITHM_FFT, true, kRealsAndBfloat16),
    /*is_fourier=*/true,
    fft_tile_sizes,
    /*is_accurate=*/nullptr,
    fft_error_of,
    count_fft_pass,
    /*count_conversion=*/nullptr,
    count_terms,
    {{choose_kernels<float>}, {choose_kernels<double>}},
    most_int16_terms,
};
constinit const Method kFftInFloat32 = in_float32(kFft);

}  // namespace specconv::conv

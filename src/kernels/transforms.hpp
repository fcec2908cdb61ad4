// Contract of the tile transforms. Each point of a tile is a vector, and lanes never mix.
#pragma once

#include "base/arithmetic.hpp"

namespace specconv::kernels {

inline constexpr int kAxes = 3;

// Complex FFTs of these sizes are straight-line code. Larger ones peel off one radix at a time.
inline constexpr int kFftCodeletSizes[] = {2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 28, 32};
inline constexpr int kLargestFftCodelet = 32;
inline constexpr int kFftRadices[] = {8, 6, 4};
inline constexpr int kWinogradSizes[] = {4, 6, 8};

SPECCONV_INLINE constexpr bool is_fft_codelet(Index size) {
  bool found = false;
  for (const int codelet : kFftCodeletSizes) found = found || codelet == size;
  return found;
}

// The radix that a complex FFT larger than a codelet starts with, or 0 if it cannot be done.
static constexpr int first_radix(Index size) {
  for (const int radix : kFftRadices) {
    if (size % radix != 0) continue;
    const Index rest = size / radix;
    if (rest > kLargestFftCodelet ? first_radix(rest) != 0 : is_fft_codelet(rest)) return radix;
  }
  return 0;
}

// A real FFT larger than a codelet runs as a complex one of half its size.
SPECCONV_INLINE constexpr bool is_fft_size(Index size) {
  if (size <= kLargestFftCodelet) return is_fft_codelet(size);
  return first_radix(size) != 0 && (is_fft_codelet(size / 2) || first_radix(size / 2) != 0);
}

// A tile's transform. It uses the last `rank` entries of each array.
template <class T>
struct Basis {
  int rank;
  Index size[kAxes];
  // For an FFT axis larger than a codelet: the pair cos, -sin of k / size turns, for k below size.
  const T* twiddles[kAxes];
};

// Points beyond the extent are read as zeros, and are not written. Unused axes have extent 1.
template <class T>
struct Tile {
  T* data;
  Index stride[kAxes];
  Index extent[kAxes];
};

// A complex frequency is two adjacent vectors. The order of frequencies is the transform's own, as
// is which of two conjugates it keeps. Winograd's are real, and as many as the tile's points.
template <class T>
struct Spectrum {
  T* data;
  Index stride;
};

// Frequencies of a real FFT that are not another's conjugate.
SPECCONV_INLINE constexpr Index fft_frequencies(Index points, int rank) {
  return (points + (Index{1} << rank)) / 2;
}

// In vectors, for any transform of a tile: its intermediate tiles, then an FFT's line buffers.
SPECCONV_INLINE constexpr Index transform_scratch_vectors(Index points, int rank,
                                                          Index longest_axis) {
  return 2 * points * (rank - 1) + 3 * longest_axis;
}

// Forward, from the tile to the spectrum, or inverse. An inverse may overwrite the spectrum.
template <class T>
using Transform = void (*)(const Basis<T>& basis, const Tile<T>& tile, Spectrum<T> spectrum,
                           T* scratch);

template <class T>
struct Epilogue;

// Square tiles for filters of 3 by 3, where they lie in a tensor whose channels are adjacent.
// Channel c of point (y, x) is memory[offset + y * stride[0] + x * stride[1] + c].
inline constexpr int kPlacedTaps = 3;
struct PlacedTiles {
  Index offset;
  Index stride[2];
  Range valid[2];  // the other points are padding
  Index tiles[2];
  Index channels;
};

// The spectra of PlacedTiles, row by row. A tile's vectors are adjacent, and all are whole.
template <class T>
struct TileSpectra {
  T* data;
  Index tile_stride;
  Index frequency_stride;
};

// Data is ordinary if no value is NaN or above `limit` in magnitude, and if each of the first
// `results` has a normal value in its window, of at least `share` of the greatest in its tile.
// A tile of zeros is ordinary too.
template <class T>
struct Ordinary {
  T limit;
  T share;
  Index results[2];
};

template <class T>
struct PlacedTransforms {
  // Returns false, with the spectra unfinished, unless the data is ordinary.
  using Forward = bool (*)(const PlacedTiles& tiles, const T* memory, const TileSpectra<T>& spectra,
                           const Ordinary<T>& ordinary);
  Forward of_data;
  Forward of_factor;  // a cotangent
  // The epilogue's residual lies as `memory` does, and its channels start with the tiles'.
  void (*inverse)(const PlacedTiles& tiles, const TileSpectra<T>& spectra,
                  const Epilogue<T>& epilogue, T* memory);
};

// With d a whole tile, and g and e of extents that add up to size + 1 along each axis:
//   correlation of d with g = inverse(of_data(d) * of_factor(g)), to the extent of e.
template <class T>
struct WinogradKernels {
  Transform<T> of_data;
  Transform<T> of_factor;
  Transform<T> inverse;
  // Transforms in place with the same bits, for a square tile of this size. Null if there are none.
  const PlacedTransforms<T>* (*placed)(Index size);
};

template <class T>
struct FftKernels {
  Transform<T> forward;  // frequency k sums each point n, turned by -k . n / size
  Transform<T> inverse;  // not divided by the number of points
};

}  // namespace specconv::kernels

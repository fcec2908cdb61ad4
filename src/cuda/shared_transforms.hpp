// Lays out a tile in shared memory, and the stages of its FFT.
#pragma once

#include <vector>

#include "cuda/correlation.hpp"

namespace specconv::cuda {

// The complex sizes that take at most two stages, in rising order.
const std::vector<int>& shared_fft_sizes();

SharedTile shared_tile(const Tiling& tiling);

// The FFT of a side's tiles: forwards if it is read, and backwards if it is written. It skips the
// rows that hold only padding, or no result.
Transform tile_fft(const SharedTile& tile, const Side& side, bool is_written);

// Shared memory for so many spots, planes and maps.
SharedMap map_shared_memory(const SharedTile& tile, int spots, int tiles, int kernels,
                            int nonzero_bytes);

}  // namespace specconv::cuda

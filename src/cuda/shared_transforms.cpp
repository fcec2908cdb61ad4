#include "cuda/shared_transforms.hpp"

#include <algorithm>
#include <set>

namespace specconv::cuda {
namespace {

constexpr int kPointBytes = 2 * sizeof(float);

bool is_radix(int size) { return std::ranges::find(kRadices, size) != std::end(kRadices); }

// The first stage's radix. The most even split makes the fewest operations.
int first_radix(int size) {
  if (is_radix(size)) return size;
  return *std::ranges::find_if(kRadices, [=](int radix) {
    return radix * radix >= size && size % radix == 0 && is_radix(size / radix);
  });
}

// Parallel lines of `size` points, `step` apart.
struct Lines {
  int size;
  int step;
  Range range;
  int line_step;
  int roots;
};

void add_stages(const Lines& lines, bool backwards, Transform& fft) {
  if (lines.size == 1 || lines.range.size() <= 0) return;
  const int radix = first_radix(lines.size);
  const int other = lines.size / radix;
  const auto stage = [&](int points, int step, int butterflies, int butterfly_step) {
    return Stage{.radix = points,
                 .step = step * lines.step,
                 .first = static_cast<int>(lines.range.begin) * lines.line_step,
                 .lines = lines.range.size(),
                 .line_step = lines.line_step,
                 .butterflies = butterflies,
                 .butterfly_step = butterfly_step * lines.step,
                 .roots = kNoRoots};
  };
  Stage* const stages = &fft.stage[fft.stages];
  fft.stage[fft.stages++] = stage(radix, other, other, 1);
  if (other == 1) return;
  fft.stage[fft.stages++] = stage(other, 1, radix, other);
  if (backwards) std::swap(stages[0], stages[1]);
  stages[0].roots = lines.roots;
}

}  // namespace

const std::vector<int>& shared_fft_sizes() {
  static const std::vector<int> kSizes = [] {
    std::set<int> sizes = {1};
    for (const int first : kRadices) {
      sizes.insert(first);
      for (const int second : kRadices) sizes.insert(first * second);
    }
    return std::vector<int>(sizes.begin(), sizes.end());
  }();
  return kSizes;
}

SharedTile shared_tile(const Tiling& tiling) {
  const int row_pitch = tiling.columns() | 1;
  return {tiling.size[1], tiling.columns(), row_pitch, (tiling.size[1] * row_pitch) | 1};
}

Transform tile_fft(const SharedTile& tile, const Side& side, bool is_written) {
  const Placement& axis = side.axis[1];
  const Range used = is_written || axis.tiles > 1 ? Range{0, axis.points} : filled_points(axis);
  const Lines rows = {tile.columns, 1, used, tile.row_pitch, tile.row_roots()};
  const Lines columns = {tile.rows, tile.row_pitch, {0, tile.columns}, 1, tile.column_roots()};
  Transform fft{};
  add_stages(is_written ? columns : rows, is_written, fft);
  add_stages(is_written ? rows : columns, is_written, fft);
  return fft;
}

SharedMap map_shared_memory(const SharedTile& tile, int spots, int tiles, int kernels,
                            int nonzero_bytes) {
  SharedMap map{};
  map.tables = spots * static_cast<int>(sizeof(Spot));
  map.tiles = map.tables + tile.table_points() * kPointBytes;
  map.kernels = map.tiles + tiles * tile.plane_pitch * kPointBytes;
  map.nonzero_maps = map.kernels + kernels * tile.plane_pitch * kPointBytes;
  map.bytes = map.nonzero_maps + nonzero_bytes;
  return map;
}

}  // namespace specconv::cuda

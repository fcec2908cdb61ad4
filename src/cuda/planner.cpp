#include "cuda/planner.hpp"

#include <limits>
#include <map>

#include "cuda/shared_transforms.hpp"

namespace specconv::cuda {
namespace {

using Kind = Method::Kind;

constexpr double kMostItems = 1 << 30;
constexpr double kMostTilePoints = 1 << 27;

// Four to an octave, all with factors for which cuFFT has its fast kernels.
const std::vector<int>& library_fft_sizes() {
  static const std::vector<int> kSizes = [] {
    std::vector<int> sizes = {1, 2, 3};
    for (int unit = 1; 4 * unit < kMostTilePoints; unit *= 2) {
      for (const int factor : {4, 5, 6, 7}) sizes.push_back(factor * unit);
    }
    return sizes;
  }();
  return kSizes;
}

// From the smallest that holds the window, to the first that covers the axis or wastes next to
// nothing on overlap.
std::vector<int> tile_sizes(Kind kind, const Correlation& correlation, int a) {
  const CorrelationAxis& axis = correlation.axis[a];
  const std::int64_t enough = lesser<std::int64_t>(axis.whole_size(), 16LL * axis.window() + 48);
  std::vector<int> sizes;
  for (const int points : kind == Kind::kLibraryTiles ? library_fft_sizes() : shared_fft_sizes()) {
    const int size = a == kAxes - 1 ? 2 * points : points;
    if (size >= axis.window()) sizes.push_back(size);
    if (size >= enough) break;
  }
  return sizes;
}

bool applies(Kind kind, const Correlation& correlation) {
  if (kind == Kind::kLibraryTiles) return true;
  return correlation.axis[0].is_trivial() && (kind != Kind::kFused || correlation.is_depthwise());
}

std::unique_ptr<Method> fit(Kind kind, const Correlation& correlation, const TileSize& size,
                            const Terms& terms) {
  if (1.0 * size[0] * size[1] * size[2] > kMostTilePoints ||
      Tiling::count_items(correlation, size) > kMostItems) {
    return nullptr;
  }
  const Tiling tiling(correlation, size);
  return kind == Kind::kFused ? fused_method(correlation, tiling, terms)
                              : staged_method(kind, correlation, tiling, terms);
}

// For the tiles on which cuFFT has turned out to need a work area larger than its data.
using WorkRatios = std::map<TileSize, int>;

std::unique_ptr<Method> cheapest(const Correlation& correlation, Terms terms, const Judge& judge,
                                 const WorkRatios& ratios) {
  std::unique_ptr<Method> best;
  double least = std::numeric_limits<double>::infinity();
  for (const Kind kind : {Kind::kFused, Kind::kSharedTiles, Kind::kLibraryTiles}) {
    if (!applies(kind, correlation)) continue;
    const std::vector<int> heights = tile_sizes(kind, correlation, 1);
    const std::vector<int> widths = tile_sizes(kind, correlation, 2);
    for (const int slabs : tile_sizes(kind, correlation, 0)) {
      for (const int rows : heights) {
        for (const int columns : widths) {
          const TileSize size = {slabs, rows, columns};
          terms.fft_work_ratio = ratios.contains(size) ? ratios.at(size) : 1;
          std::unique_ptr<Method> method = fit(kind, correlation, size, terms);
          if (!method) continue;
          if (const double cost = judge ? judge(*method) : method->cycles; cost < least) {
            least = cost;
            best = std::move(method);
          }
        }
      }
    }
  }
  return best;
}

}  // namespace

// cuFFT's work area is up to 8 times its data, and only a finished plan tells how much. A tile that
// needs more competes again, in the smaller chunks that then fit under the cap.
sc_status choose_method(const Correlation& correlation, const Terms& terms, const Judge& judge,
                        FftPlans& plans, std::unique_ptr<Method>& method, sc_error* error) {
  WorkRatios ratios;
  while (true) {
    method = cheapest(correlation, terms, judge, ratios);
    const sc_status status = method ? method->prepare(plans, error) : SC_OK;
    if (status != SC_SHORT_BUFFER) return status;
    ratios.try_emplace(method->tile, 1).first->second *= 2;
  }
}

}  // namespace specconv::cuda

// One way to compute one pass, with its tiles chosen.
#pragma once

#include <memory>

#include "cuda/correlation.hpp"
#include "cuda/queue.hpp"

namespace specconv::cuda {

// What a plan asks of each of its methods.
struct Terms {
  Gpu gpu;
  bool polar;
  bool allows_tf32;
  std::size_t workspace_cap_bytes;  // under 2 GiB, so that offsets into it fit an int
  int fft_work_ratio = 1;           // of cuFFT's work area to the data that it transforms
};

class Method {
 public:
  enum class Kind { kFused, kSharedTiles, kLibraryTiles };

  Method(Kind of_kind, const Tiling& tiling) : kind(of_kind), tile(tiling.size) {}
  virtual ~Method() = default;

  // Makes what a run needs from the GPU's libraries. SC_SHORT_BUFFER asks for more work area.
  virtual sc_status prepare(FftPlans& /*plans*/, sc_error* /*error*/) const { return SC_OK; }

  // Outliers count as zeros, and a gradient's taps outside the live ones are left undefined.
  // `workspace` lies at a multiple of kAlignment.
  virtual void run(const Operands& operands, std::byte* workspace, Queue& queue) const = 0;

  Kind kind;
  TileSize tile;
  std::size_t workspace_bytes = 0;
  double cycles = 0;
};

// A block works best on about this many complex points: a butterfly or two for each thread.
inline constexpr int kBlockPoints = 16 * kBlockThreads;

// Each gives null if the tile does not fit in shared memory or under the cap.
std::unique_ptr<Method> fused_method(const Correlation& correlation, const Tiling& tiling,
                                     const Terms& terms);
std::unique_ptr<Method> staged_method(Method::Kind kind, const Correlation& correlation,
                                      const Tiling& tiling, const Terms& terms);

inline Elements elements_of(const conv::TensorLayout& layout, sc_dtype dtype, const void* data) {
  Elements elements{const_cast<void*>(data), dtype, {}, {}};
  for (int a = 0; a < conv::kTensorAxes; ++a) {
    elements.size[a] = static_cast<int>(layout.size[a]);
    elements.stride[a] = layout.stride[a];
  }
  return elements;
}

// Whether neighbouring threads should take neighbouring channels.
inline bool has_adjacent_channels(const Side& side) {
  return side.count.channel > 1 && std::abs(side.channel_stride) == 1;
}

}  // namespace specconv::cuda

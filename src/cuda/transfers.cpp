#include "cuda/transfers.hpp"

#include "cuda/cost_model.hpp"
#include "cuda/shared_transforms.hpp"

namespace specconv::cuda {
namespace {

constexpr int kPlanesPerLine = 16;  // complex points in a cache line of 128 bytes

int blocks_of(const Transfer& job) { return ceil_div(job.spectra.planes, job.block_planes); }

std::int64_t blocks_of(const SegmentTransfer& job) {
  return std::int64_t{blocks_of(static_cast<const Transfer&>(job))} * job.segments;
}

int spot_bytes(const Transfer& job) { return job.block_planes * static_cast<int>(sizeof(Spot)); }

}  // namespace

Transfers::Transfers(Method::Kind kind, const Tiling& tiling, const Gpu& gpu, bool by_frequency)
    : kind_(kind),
      gpu_(gpu),
      by_frequency_(by_frequency),
      complex_size_{tiling.size[0], tiling.size[1], tiling.columns()},
      points_(tiling.complex_points()) {
  if (uses_library()) return;
  tile_ = shared_tile(tiling);
  block_planes_ = greater(kBlockPoints / points_, by_frequency ? kPlanesPerLine : 1);
  while (block_planes_ > 0 &&
         map_shared_memory(tile_, block_planes_, block_planes_, 0, 0).bytes > gpu.shared_bytes) {
    block_planes_ /= 2;
  }
}

void Transfers::arrange(Transfer& job) const {
  // Beside cuFFT, threads go between tensor and spectra in one order, with no stop in shared
  // memory.
  const bool adjacent = has_adjacent_channels(job.side) || (uses_library() && by_frequency_);
  job.spectra.plane_stride = by_frequency_ ? 1 : points_;
  job.spectra.point_stride = by_frequency_ ? job.spectra.planes : 1;
  const int library_planes = adjacent ? kPlanesPerLine : 1;
  job.block_planes = lesser(uses_library() ? library_planes : block_planes_, job.spectra.planes);
  job.side.walk.lanes = adjacent ? job.block_planes : 1;
}

TileTransfer Transfers::whole_tiles(const Transfer& job, bool is_written) const {
  return {job, tile_, map_shared_memory(tile_, job.block_planes, job.block_planes, 0, 0),
          tile_fft(tile_, job.side, is_written),
          Walk{by_frequency_ ? job.block_planes : 1, {1, tile_.rows, tile_.columns}}};
}

SegmentTransfer Transfers::segments(const Transfer& job) const {
  const int points = kBlockPoints / job.block_planes;
  return {job,
          {complex_size_[0], complex_size_[1], complex_size_[2]},
          ceil_div(job.side.walk.points(), points),
          points};
}

double Transfers::cycles(const Side& side, int planes, bool is_written) const {
  Transfer job{side, {}, {nullptr, planes, 0, 0}, {}, 0};
  arrange(job);
  const double all_points = static_cast<double>(planes) * points_;
  const double walked = static_cast<double>(planes) * side.walk.points();
  const double moving = walked * (is_written ? kStoreInstructions : kLoadInstructions);
  const double tensor_bytes = walked * (is_written ? 1 : 2) * bytes_per_element(job.side);
  if (uses_library()) {
    // cuFFT takes a trip through memory for each axis, and two for a long one.
    double trips = 0;
    for (const int size : complex_size_) trips += size > 4096 ? 2 : size > 1 ? 1 : 0;
    const Launch copy = {static_cast<double>(blocks_of(segments(job))),
                         moving + walked * kLoadInstructions, tensor_bytes + 8 * all_points};
    const Launch trip = {std::ceil(all_points / kBlockPoints), 40 * all_points, 16 * all_points};
    return copy.cycles(gpu_) + trips * trip.cycles(gpu_);
  }
  const double point_bytes = by_frequency_ ? std::max(8.0, 32.0 / job.block_planes) : 8;
  const double fft = planes * fft_instructions(whole_tiles(job, is_written).fft);
  return Launch{static_cast<double>(blocks_of(job)), moving + fft + all_points * kCopyInstructions,
                tensor_bytes + point_bytes * all_points}
      .cycles(gpu_);
}

void Transfers::transform(Transfer job, Scratch scratch, Queue& queue) const {
  arrange(job);
  if (uses_library()) {
    const GatherTiles gather = {segments(job)};
    queue.launch(blocks_of(gather), spot_bytes(job), gather);
    queue.transform(fft_batch(job.spectra.planes), job.spectra.data, false, scratch);
  } else {
    const TransformTiles tiles = {whole_tiles(job, false)};
    queue.launch(blocks_of(job), tiles.shared.bytes, tiles);
  }
}

void Transfers::invert(Transfer job, Scratch scratch, Queue& queue) const {
  arrange(job);
  if (uses_library()) {
    const ScatterTiles scatter = {segments(job)};
    queue.transform(fft_batch(job.spectra.planes), job.spectra.data, true, scratch);
    queue.launch(blocks_of(scatter), spot_bytes(job), scatter);
  } else {
    const InvertTiles tiles = {whole_tiles(job, true)};
    queue.launch(blocks_of(job), tiles.shared.bytes, tiles);
  }
}

}  // namespace specconv::cuda

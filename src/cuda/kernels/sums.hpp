// The plain sums that finish a gradient. None uses an atomic addition, so runs repeat.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/elements.hpp"

namespace specconv::cuda {

SPECCONV_INLINE void run(const auto& block, const AddShares& job) {
  const std::int64_t count = job.result.count();
  block.share_loop(count, job.blocks, [&](std::int64_t index) {
    double sum = 0;
    for (int share = 0; share < job.count; ++share) sum += job.shares[share * count + index];
    write_element(job.result.dtype, job.result.data, element_at(job.result, index).offset,
                  static_cast<float>(sum));
  });
}

// Takes a double of shared memory for each thread.
SPECCONV_INLINE void run(const auto& block, const SumChannels& job) {
  const Elements& tensor = job.tensor;
  const int first_channel = block.index() % job.bundles * job.lanes;
  const int channels = lesser(job.lanes, tensor.size[1] - first_channel);
  const int share = block.index() / job.bundles;
  const int round_pixels = kBlockThreads / job.lanes;
  const std::int64_t pixels = std::int64_t{tensor.size[2]} * tensor.size[3] * tensor.size[4];
  double* sums = block.template shared<double>(0);
  block.for_each(kBlockThreads, [&](int thread) {
    const int lane = thread % job.lanes;
    double sum = 0;
    for (std::int64_t pixel = share / job.sample_shares * round_pixels + thread / job.lanes;
         lane < channels && pixel < pixels;
         pixel += std::int64_t{job.pixel_shares} * round_pixels) {
      const std::int64_t offset =
          element_at(tensor, (first_channel + lane) * pixels + pixel).offset;
      for (int sample = share % job.sample_shares; sample < tensor.size[0];
           sample += job.sample_shares) {
        sum += read_element(tensor.dtype, tensor.data, offset + sample * tensor.stride[0]);
      }
    }
    sums[thread] = sum;
  });
  for (int width = kBlockThreads / 2; width >= job.lanes; width /= 2) {
    block.for_each(width, [&](int i) { sums[i] += sums[i + width]; });
  }
  float* const results = job.shares + std::int64_t{share} * tensor.size[1] + first_channel;
  block.for_each(channels, [&](int lane) { results[lane] = static_cast<float>(sums[lane]); });
}

SPECCONV_INLINE void run(const auto& block, const ClearIdleTaps& job) {
  const Elements& gradient = job.result;
  block.share_loop(gradient.count(), job.blocks, [&](std::int64_t index) {
    const Element tap = element_at(gradient, index);
    bool meets_image = true;
    SPECCONV_UNROLL
    for (int a = 0; a < kAxes; ++a) {
      const int start = tap.at[2 + a] * job.sliding.dilation[a] - job.sliding.padding[a];
      const int first = greater(ceil_div(-start, job.sliding.stride[a]), 0);
      meets_image = meets_image && first < job.sliding.output_size[a] &&
                    start + first * job.sliding.stride[a] < job.sliding.input_size[a];
    }
    if (!meets_image) write_element(gradient.dtype, gradient.data, tap.offset, 0);
  });
}

}  // namespace specconv::cuda

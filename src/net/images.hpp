// Brings the caller's images into the graph's input.
#pragma once

#include "graph/frame.hpp"
#include "net/net.hpp"

namespace specconv::net {

// Images on their way to being transposed: a whole shard, or one for each worker.
inline std::int64_t image_scratch_elements(const sc_net& net) {
  return net.images().shape.sample_elements() * (net.sharded() ? net.lanes : net.workers);
}

template <class T>
void level_channels(const sc_net& net, T* image) {
  const Index pixels = net.images().shape.pixels();
  for (int c = 0; c < lesser<std::int64_t>(net.images().shape.channels(), 3); ++c) {
    const auto mean = static_cast<T>(net.channel_levels[c].mean);
    const auto factor = static_cast<T>(net.channel_levels[c].factor);
    if (mean == 0 && factor == 1) continue;
    for (Index i = c * pixels; i < (c + 1) * pixels; ++i) image[i] = (image[i] - mean) * factor;
  }
}

template <class P>
void load_images(const sc_net& net, const sc_batch& batch, const graph::Frame<P>& frame) {
  using T = typename P::Storage;
  const auto& kernels = frame.kernels.layers;
  const graph::Value& images = net.images();
  const Index count = images.shape.sample_elements();
  const Index present = frame.samples.size();
  T* const out = frame.at(images.buffer);
  const auto read_image = [&](Index i, T* to) {
    const Index first = (frame.samples.begin + i) * count;
    if (batch.pixels == SC_PIXELS_BYTES) {
      kernels.widen_bytes(static_cast<const std::uint8_t*>(batch.images) + first, to, count);
    } else {
      __builtin_memcpy(to, static_cast<const T*>(batch.images) + first, count * sizeof(T));
    }
    if (net.standardize) kernels.standardize(to, count);
    level_channels(net, to);
  };

  if (net.sharded()) {
    // Spare lanes hold blank images, and the loss gives them no gradient.
    if (present < kernels.lanes) __builtin_memset(out, 0, images.buffer.bytes);
    for (Index i = 0; i < present; ++i) read_image(i, frame.scratch() + i * count);
    return kernels.transpose({present, count, frame.scratch(), count, out, kernels.lanes});
  }
  const Index channels = images.shape.channels();
  const Index pixels = images.shape.pixels();
  frame.team().split(present, [&](int worker, Range mine) {
    T* const image = frame.scratch() + worker * count;
    for (Index i = mine.begin; i < mine.end; ++i) {
      read_image(i, image);
      kernels.transpose({channels, pixels, image, pixels, out + i * count, channels});
    }
  });
}

}  // namespace specconv::net

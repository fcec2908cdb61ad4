// Brings the caller's images into the graph's input.
#pragma once

#include "base/team.hpp"
#include "kernels/strided.hpp"
#include "kernels/training.hpp"
#include "net/net.hpp"

namespace specconv::net {

// The samples of a batch that go through a graph together.
template <class T>
struct Load {
  const sc_net& net;
  const sc_batch& batch;
  Range samples;
  const kernels::TrainingKernels<T>& kernels;
  const sc_context& context;

  T* scratch() const { return static_cast<T*>(context.workspace); }

  // to[column * to_stride + row] = from[row * from_stride + column]
  void transpose(kernels::Extent extent, T* from, Index from_stride, T* to, Index to_stride) const {
    const sc_element_type type = net.target.type;
    net.target.kernels->copy(extent, {reinterpret_cast<std::byte*>(from), type, from_stride, 1},
                             {reinterpret_cast<std::byte*>(to), type, 1, to_stride});
  }
};

template <class T>
void read_image(const Load<T>& load, Index number, T* image) {
  const sc_net& net = load.net;
  const Index count = net.images.sample_elements(), pixels = net.images.pixels();
  if (load.batch.pixels == SC_PIXELS_BYTES) {
    load.kernels.widen_bytes(static_cast<const std::uint8_t*>(load.batch.images) + number * count,
                             image, count);
  } else {
    __builtin_memcpy(image, static_cast<const T*>(load.batch.images) + number * count,
                     count * sizeof(T));
  }
  if (net.standardize) load.kernels.standardize(image, count);
  for (int c = 0; c < lesser<std::int64_t>(net.images.channels(), 3); ++c) {
    const auto mean = static_cast<T>(net.channel_levels[c].mean);
    const auto factor = static_cast<T>(net.channel_levels[c].factor);
    if (mean == 0 && factor == 1) continue;
    for (Index i = c * pixels; i < (c + 1) * pixels; ++i) image[i] = (image[i] - mean) * factor;
  }
}

// Spare room repeats the last image, and the loss gives it no gradient. Blank images could grow
// without bound under the statistics of a short batch.
template <class T>
void load_images(const Load<T>& load, T* images) {
  const graph::Shape& shape = load.net.images;
  const Index count = shape.sample_elements(), room = shape.samples();
  const auto read = [&](Index i, T* image) {
    read_image(load, lesser(load.samples.begin + i, load.samples.end - 1), image);
  };
  if (load.net.lane_axis == 0) {
    for (Index i = 0; i < room; ++i) read(i, load.scratch() + i * count);
    return load.transpose({room, count}, load.scratch(), count, images, room);
  }
  const Index channels = shape.channels(), pixels = shape.pixels();
  Team(load.context, load.net.target.machine.threads).split(room, [&](int worker, Range mine) {
    T* const image = load.scratch() + worker * count;
    for (Index i = mine.begin; i < mine.end; ++i) {
      read(i, channels > 1 ? image : images + i * count);
      if (channels > 1)
        load.transpose({channels, pixels}, image, pixels, images + i * count, channels);
    }
  });
}

}  // namespace specconv::net

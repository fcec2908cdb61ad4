// A planned network: graphs from images to logits, and the workspace in which they run.
#pragma once

#include <specconv/net.h>

#include "graph/plan.hpp"

namespace specconv::net {

struct Request;

// The arrays that a network's graphs read and write. All of the weights are one array, and so is
// their gradient.
enum InputArray { kWeights, kLogitsGradient, kSampleShares, kDropoutKey, kInputArrays };
enum OutputArray { kLogits, kGradient, kStatistics, kOutputArrays };

// A part of the weights, as net.h shows it.
struct Tensor {
  const char* role = nullptr;
  graph::Shape shape = {};
  bool is_parameter = true;  // or else state, which is not trained
  bool is_random = true;     // or else sc_net_randomize() leaves it
  // Its first values are `constant`, or else uniform between -bound and bound.
  double constant = 0, bound = 0;
  const std::uint8_t* connections = nullptr;  // see sc_layer
  std::int64_t offset = 0;                    // in the weights
  graph::Value* value = nullptr;              // in the graph that was read last

  // Zeroes the weights, or their gradients, that the connection table leaves out.
  template <class T>
  void clear_unconnected(T* all) const {
    if (connections == nullptr) return;
    const Index taps = shape.elements(2);
    for (Index pair = 0; pair < shape[0] * shape[1]; ++pair) {
      if (connections[pair] == 0) __builtin_memset(all + offset + pair * taps, 0, taps * sizeof(T));
    }
  }
};

struct Layer {
  const char* name = nullptr;  // valid only in planning
  std::span<Tensor> tensors;
  graph::Value* result = nullptr;  // in the graph that was read last
  std::int64_t shape[3] = {};      // of that, for one image
  bool is_read = false;
  bool suits_shards = true;
};

// A batch normalisation whose running statistics follow the batch's. The batch's lie in the array
// kStatistics, at these offsets less the number of parameters.
struct Followed {
  std::int64_t mean, variance;  // offsets in the weights
  std::int64_t channels, pixels;
  Followed* next;
};

// What one worker adds up, on a cache line of its own.
struct alignas(kCacheLineBytes) Tally {
  double loss = 0;
  double correct = 0;
  double gradient_squares = 0;
};

// Byte offsets into the workspace, once that is aligned. Prepared weights come first. Then shards
// give each worker a region; the other schedule has one.
struct WorkspaceMap {
  std::int64_t tallies = 0, regions = 0, region_bytes = 0;
  // Within a region. The images are loaded into the arena.
  std::int64_t logits = 0, arena = 0, scratch = 0, scratch_bytes = 0;
  std::int64_t logits_gradient = 0, sample_shares = 0, statistics = 0, gradient = 0;
  std::int64_t later_gradient = 0;  // of each shard after a worker's first
  std::int64_t bytes = 0;
};

}  // namespace specconv::net

struct sc_net {
  specconv::graph::Target target;  // of one region
  specconv::graph::Plan* prediction = nullptr;
  // Both are null in inference. `short_training` exists only if statistics are taken over the
  // batch. It runs batches that are not full, and keeps their spare samples out of the statistics.
  specconv::graph::Plan *training = nullptr, *short_training = nullptr;

  std::span<specconv::net::Layer> layers;
  specconv::net::Followed* followed = nullptr;
  std::int64_t parameter_count = 0, weight_count = 0;
  std::int64_t frozen_layers = 0, frozen_parameters = 0;  // so many, from the first on

  specconv::graph::Shape images;  // that a graph takes at once
  bool is_sharded = false;
  int lane_axis = 1;  // of the images, and of the windows on them
  bool standardize = false, squared_loss = false;
  struct {
    double mean, factor;
  } channel_levels[3] = {};
  std::int64_t batch = 0;
  std::int64_t lanes = 0;
  int workers = 1;
  specconv::net::WorkspaceMap map;
  sc_status (*run)(specconv::net::Request& request, sc_error* error) = nullptr;

  std::int64_t class_count() const { return layers.back().shape[0]; }
  int region_count() const { return is_sharded ? workers : 1; }
  std::int64_t bytes_of(std::int64_t elements) const {
    return elements * specconv::element_bytes(target.type);
  }
};

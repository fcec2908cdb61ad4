// A planned network: a graph from images to logits, and the workspace in which it runs.
#pragma once

#include <specconv/net.h>

#include "graph/graph.hpp"

namespace specconv::net {

struct Request;

// A part of the weights, as net.h shows it.
struct Tensor {
  graph::Value value;
  const char* role = nullptr;
  bool is_parameter = true;  // or else state, which is not trained
  bool is_matrix = false;    // shown with every axis after the first as one
  // Its first values are `constant`, or else uniform between -bound and bound.
  double constant = 0, bound = 0;
  const std::uint8_t* connections = nullptr;  // see sc_layer

  // Zeroes the weights, or their gradients, that the connection table leaves out.
  template <class T>
  void clear_unconnected(T* all) const {
    if (connections == nullptr) return;
    const Index taps = value.shape.elements(2);
    T* const first = all + value.weights_offset;
    for (Index pair = 0; pair < value.shape[0] * value.shape[1]; ++pair) {
      if (connections[pair] == 0) __builtin_memset(first + pair * taps, 0, taps * sizeof(T));
    }
  }
};

struct Layer {
  graph::Node* node = nullptr;
  std::span<Tensor> tensors;
};

// What one worker adds up, on a cache line of its own.
struct alignas(kCacheLineBytes) Tally {
  double loss = 0;
  double correct = 0;
  double gradient_squares = 0;
};

// Byte offsets into the workspace, once that is aligned. Prepared weights come first. Then shards
// give each worker a region of arena, scratch and gradient; the other schedule has one region.
struct WorkspaceMap {
  std::int64_t tallies = 0, regions = 0, region_bytes = 0;
  std::int64_t scratch = 0, gradient = 0;  // within a region
  std::int64_t bytes = 0;
};

}  // namespace specconv::net

struct sc_net {
  specconv::graph::Graph graph;
  specconv::graph::Target target;  // of one region
  std::span<specconv::net::Layer> layers;
  std::int64_t parameter_count = 0, weight_count = 0;
  std::int64_t frozen_layers = 0, frozen_parameters = 0;  // the first of each

  bool standardize = false, squared_loss = false;
  struct {
    double mean, factor;
  } channel_levels[3] = {};
  std::int64_t batch = 0;
  std::int64_t lanes = 0;
  int workers = 1;
  specconv::net::WorkspaceMap map;
  sc_status (*run)(specconv::net::Request& request, sc_error* error) = nullptr;

  specconv::graph::Value& images() const { return graph.inputs().front(); }
  const specconv::graph::Value& logits() const { return *graph.outputs().front().value; }
  std::int64_t class_count() const { return logits().shape.channels(); }
  bool sharded() const { return images().layout == specconv::graph::Layout::kShard; }
  int region_count() const { return sharded() ? workers : 1; }
};

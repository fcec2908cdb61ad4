// A model as a stream's body holds it: plain numbers, which need no parser. The parts are its head,
// layers, tables of connections, graphs, notes, weights and moments, in that order.
//
// A classifier has a graph (formats/graph.hpp) for each layer of the kind SC_LAYER_GRAPH. A network
// of arrays has no layers, and one graph.
#pragma once

#include <specconv/net.h>

#include "formats/formats.hpp"
#include "net/course.hpp"

namespace specconv::enclave {

inline constexpr std::uint64_t kMaxConnectionBytes = 1 << 20;
inline constexpr std::uint64_t kMaxGraphsBytes = 1 << 26;
inline constexpr std::uint64_t kMaxNotesBytes = 1 << 24;
inline constexpr std::uint64_t kMaxWeightsBytes = SC_MAX_WEIGHTS * sizeof(double);

// As sc_layer, with numbers for its pointers.
struct StoredLayer {
  static constexpr std::int32_t kLayerBefore = -1;

  sc_layer_kind kind = 0;
  std::uint32_t flags = 0;
  std::int32_t inputs[2] = {kLayerBefore, kLayerBefore};  // 0 is the image, and 1 the first layer
  std::int64_t outputs = 0, groups = 0;
  std::int64_t kernel[2] = {}, stride[2] = {}, padding[2] = {}, extra_padding[2] = {};
  std::int64_t dilation[2] = {};
  double rate = 0, epsilon = 0, slope = 0;
  std::uint64_t connections_bytes = 0;
};

// Between sc_layer and StoredLayer, either way.
template <class From, class To>
void copy_settings(const From& from, To& to) {
  to.kind = from.kind;
  to.flags = from.flags;
  to.outputs = from.outputs;
  to.groups = from.groups;
  for (int axis = 0; axis < 2; ++axis) {
    to.kernel[axis] = from.kernel[axis];
    to.stride[axis] = from.stride[axis];
    to.padding[axis] = from.padding[axis];
    to.extra_padding[axis] = from.extra_padding[axis];
    to.dilation[axis] = from.dilation[axis];
  }
  to.rate = from.rate;
  to.epsilon = from.epsilon;
  to.slope = from.slope;
}

// What training passed over. These are secret, so nothing in the enclave may branch on them.
struct Omissions {
  std::uint64_t skipped_steps = 0;  // whose loss or gradient was not finite
  std::uint64_t bad_labels = 0;     // images of the stream whose label is no class

  static std::size_t size_in(std::uint32_t version) { return version < 4 ? 0 : sizeof(Omissions); }
};

struct ModelHead {
  // As in sc_net_description.
  sc_dtype dtype = SC_FLOAT32;
  std::uint32_t flags = 0;
  std::int32_t loss = SC_LOSS_CROSS_ENTROPY;
  std::int32_t layer_count = 0;
  std::array<std::int64_t, 3> input_shape{};
  std::array<double, 3> mean{}, deviation{};

  std::int32_t class_count = 0;
  std::int32_t head_layer = 0;  // the first course.head_steps steps train no layer before this one
  net::Course course;
  std::int64_t step = 0;
  // The host sees the order of images and their crops, and could work out `open_seed` from those.
  // So dropout has a seed of its own.
  std::uint64_t dropout_seed = 0, open_seed = 0;

  std::uint64_t connections_bytes = 0;
  std::uint64_t notes_bytes = 0;  // the owner's names for things, which the enclave only carries
  std::uint64_t weights_bytes = 0, moments_bytes = 0;
  // Version 2 ends here.
  std::uint64_t graphs_bytes = 0;
  std::uint64_t array_count = 0;  // that a query gives to a network of arrays
  // Version 3 ends here.
  Omissions omissions{};

  static std::size_t size_in(std::uint32_t version) {
    if (version < 3) return offsetof(ModelHead, graphs_bytes);
    return offsetof(ModelHead, omissions) + Omissions::size_in(version);
  }

  bool takes_arrays() const { return layer_count == 0; }
  bool is_finished() const { return step == course.steps; }
  std::size_t item_bytes() const { return dtype == SC_FLOAT32 ? sizeof(float) : sizeof(double); }
  std::uint64_t body_bytes(std::uint32_t version = kVersion) const {
    return size_in(version) + layer_count * sizeof(StoredLayer) + connections_bytes + graphs_bytes +
           notes_bytes + weights_bytes + moments_bytes;
  }
};

// Checks the sizes of the parts, and the course. The layers are left to the core.
sc_status check_head(const ModelHead& head, const StreamHeader& stream, sc_error* error);

static_assert(sizeof(StoredLayer) == 144 && sizeof(ModelHead) == 272, "no padding");

}  // namespace specconv::enclave

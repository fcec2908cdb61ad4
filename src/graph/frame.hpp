// Everything that one run of a graph works with. The graph itself is never written.
#pragma once

#include "base/team.hpp"
#include "graph/operator.hpp"
#include "kernels/narrow.hpp"
#include "kernels/table.hpp"

namespace specconv::graph {

// An activation in either layout, as [outer][pixel][inner].
struct Planes {
  Index outer, pixels, inner;

  Index plane_elements() const { return pixels * inner; }
};

template <class P>
struct Frame {
  using T = typename P::Storage;
  using Pointwise = typename kernels::LayerKernels<T>::Pointwise;

  const kernels::Table<P>& kernels;
  sc_context context = SC_CONTEXT_INIT;  // its workspace is the scratch
  int workers = 1;                       // the target's threads

  const T* weights = nullptr;
  T* weight_grads = nullptr;  // at the same offsets as the weights
  // These and the scratch start on cache lines.
  std::byte* prepared_memory = nullptr;
  std::byte* arena = nullptr;

  // The numbers, within their batch, of the samples that are present. An activation may have room
  // for more: a shard's spare lanes have no gradient, and other spare room holds anything.
  Range samples = {};
  bool training = false;
  bool accumulate = false;  // add to the weights' gradients instead of replacing them

  // Random numbers depend on the seed, and on this plus a node's own stream.
  std::uint64_t seed = 0, first_stream = 0;

  // If there is a clock, each node's time is added to node_times[its number].
  double (*clock)() = nullptr;
  double* node_times = nullptr;

  // For values of Layout::kStrided.
  const kernels::StridedKernels<T>* strided = nullptr;
  const kernels::NarrowKernels* narrow = nullptr;
  const void* const* graph_inputs = nullptr;
  void* const* graph_outputs = nullptr;
  // Within a Stretch: the turn, the worker that takes it, and how many that has taken before.
  int turn = 0, worker = 0, round = 0;

  // Of a strided value's first element.
  std::byte* address(const Value& value) const {
    const Value& owner = *value.place.owner;
    const Place& home = owner.place;
    const void* const start = home.constant != nullptr ? home.constant
                              : home.input >= 0        ? graph_inputs[home.input]
                              : home.output >= 0       ? graph_outputs[home.output]
                                                       : arena + owner.buffer.offset;
    return static_cast<std::byte*>(const_cast<void*>(start)) + worker * home.worker_bytes +
           (value.place.offset + turn * value.place.turn_stride) * value.stored_bytes();
  }

  Team team() const { return Team(context, workers); }
  T* scratch() const { return static_cast<T*>(context.workspace); }
  T* at(const Buffer& buffer) const { return reinterpret_cast<T*>(arena + buffer.offset); }

  // Null if the input is left out.
  const T* input(const Node& node, int i = 0) const {
    if (!node.has_input(i)) return nullptr;
    const Value& value = node.input(i);
    return value.is_weights() ? weights + value.weights_offset : at(value.buffer);
  }
  T* output(const Node& node, int i = 0) const { return at(node.output(i).buffer); }
  T* saved(const Node& node) const { return at(node.saved); }
  std::byte* prepared(const Node& node) const {
    return node.prepared_offset >= 0 ? prepared_memory + node.prepared_offset : nullptr;
  }

  // Null if the input needs none.
  T* input_grad(const Node& node, int i = 0) const {
    if (!node.inputs[i].needs_grad()) return nullptr;
    const Value& value = node.input(i);
    return value.is_weights() ? weight_grads + value.weights_offset : at(node.inputs[i].gradient);
  }
  // The sum over its readers, or null if it has none.
  T* output_grad(const Node& node, int i = 0) const {
    const Use* latest = node.output(i).readers;
    return latest != nullptr ? at(latest->gradient) : nullptr;
  }
  // Under Operator::takes_extra_grad, the term that the sum still lacks, or null.
  const T* extra_output_grad(const Node& node, int i = 0) const {
    const Use* use = node.output(i).readers;
    if (use == nullptr || use->next == nullptr) return nullptr;
    while (use->next != nullptr) use = use->next;
    return at(use->gradient);
  }

  Planes planes(const Value& value) const {
    const auto channels = static_cast<Index>(value.shape.channels());
    const auto pixels = static_cast<Index>(value.shape.pixels());
    if (value.layout != Layout::kShard) return {samples.size(), pixels, channels};
    return {channels, pixels, static_cast<Index>(value.shape.samples())};
  }

  // out = function(a, b), on tensors that are shaped like `value`.
  void map(Pointwise function, const Value& value, const T* a, const T* b, T* out) const {
    const Planes all = planes(value);
    team().split(all.outer, [&](int, Range mine) {
      const Index first = mine.begin * all.plane_elements();
      function(a + first, b + first, out + first, mine.size() * all.plane_elements());
    });
  }

  void copy(const Value& value, const T* from, T* to) const {
    const Pointwise first = [](const T* a, const T*, T* out, Index count) {
      __builtin_memcpy(out, a, count * sizeof(T));
    };
    map(first, value, from, from, to);
  }
};

}  // namespace specconv::graph

// What becomes of the graph's output: the caller's logits, the loss, and its gradient.
#pragma once

#include "graph/frame.hpp"
#include "net/net.hpp"

namespace specconv::net {

// One vector of labels, and for each class one of logits and one of gradients.
inline std::int64_t loss_scratch_elements(const sc_net& net) {
  return (1 + 2 * net.class_count()) * net.lanes;
}

template <class P>
void store_logits(const sc_net& net, const sc_batch& batch, const graph::Frame<P>& frame) {
  using T = typename P::Storage;
  const Index classes = net.class_count();
  const Index present = frame.samples.size();
  const T* const logits = frame.input(net.graph.last());
  T* const out = static_cast<T*>(batch.logits) + frame.samples.begin * classes;
  if (net.sharded()) {
    frame.kernels.layers.transpose({classes, present, logits, frame.kernels.lanes, out, classes});
  } else {
    __builtin_memcpy(out, logits, present * classes * sizeof(T));
  }
}

// Adds to the tally and, in training, writes the gradient of the logits.
template <class P>
void take_loss(const sc_net& net, const sc_batch& batch, const graph::Frame<P>& frame,
               Tally& tally) {
  using T = typename P::Storage;
  const auto& kernels = frame.kernels.layers;
  const Index classes = net.class_count();
  const Index lanes = kernels.lanes;
  const T* const logits = frame.input(net.graph.last());
  T* const gradient = frame.training ? frame.input_grad(net.graph.last()) : nullptr;

  // The kernel wants samples in the lanes, which only shards have already.
  const bool turns = !net.sharded();
  T* const labels = frame.scratch();
  T* const turned_logits = labels + lanes;
  T* const turned_gradient = turned_logits + classes * lanes;
  const kernels::LossBlock<T> block{
      .classes = classes,
      .logits = turns ? turned_logits : logits,
      .labels = labels,
      .gradient = turns && gradient != nullptr ? turned_gradient : gradient,
      .gradient_scale = 1 / static_cast<T>(batch.count),
      .squared = net.squared_loss};
  for (Index first = 0; first < frame.samples.size(); first += lanes) {
    const Index count = lesser(lanes, frame.samples.size() - first);
    for (Index i = 0; i < lanes; ++i) {
      labels[i] = i < count ? static_cast<T>(batch.labels[frame.samples.begin + first + i]) : T(-1);
    }
    if (turns) {
      __builtin_memset(turned_logits, 0, classes * lanes * sizeof(T));
      kernels.transpose({count, classes, logits + first * classes, classes, turned_logits, lanes});
    }
    const kernels::LossSums sums = kernels.loss(block);
    tally.loss += sums.loss;
    tally.correct += sums.correct;
    if (turns && gradient != nullptr) {
      kernels.transpose(
          {classes, count, turned_gradient, lanes, gradient + first * classes, classes});
    }
  }
}

}  // namespace specconv::net

// The loss, which lies between a graph's two passes.
#pragma once

#include "net/images.hpp"

namespace specconv::net {

// Adds to the tally, and writes the gradient of the logits unless that is null. The kernel wants
// samples in its lanes, so they go through the scratch a vector at a time.
template <class T>
void take_loss(const Load<T>& load, T* logits, T* gradient, Tally& tally) {
  const Index classes = load.net.class_count(), lanes = load.net.lanes,
              present = load.samples.size();
  T* const labels = load.scratch();
  T* const lane_logits = labels + lanes;
  T* const lane_gradient = lane_logits + classes * lanes;
  const kernels::LossBlock<T> block{.classes = classes,
                                    .logits = lane_logits,
                                    .labels = labels,
                                    .gradient = gradient != nullptr ? lane_gradient : nullptr,
                                    .gradient_scale = 1 / static_cast<T>(load.batch.count),
                                    .squared = load.net.squared_loss};
  for (Index first = 0; first < present; first += lanes) {
    const Index count = lesser(lanes, present - first);
    for (Index i = 0; i < lanes; ++i)
      labels[i] =
          i < count ? static_cast<T>(load.batch.labels[load.samples.begin + first + i]) : T(-1);
    __builtin_memset(lane_logits, 0, classes * lanes * sizeof(T));
    load.transpose({count, classes}, logits + first * classes, classes, lane_logits, lanes);
    const kernels::LossSums sums = load.kernels.loss(block);
    tally.loss += sums.loss;
    tally.correct += sums.correct;
    if (gradient != nullptr)
      load.transpose({classes, count}, lane_gradient, lanes, gradient + first * classes, classes);
  }
  if (gradient == nullptr) return;
  __builtin_memset(gradient + present * classes, 0,
                   (load.net.images.samples() - present) * classes * sizeof(T));
}

}  // namespace specconv::net

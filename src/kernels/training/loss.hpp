// The loss and its gradient, with samples in the lanes.
#pragma once

#include "kernels/elementary.hpp"

namespace specconv::kernels::SPECCONV_ISA::training {

template <class T>
LossSums softmax_loss(const LossBlock<T>& block) {
  const Vec<T> labels = load(block.labels);
  const Bits<T> present = (labels >= 0) & (labels < static_cast<T>(block.classes));
  const Vec<T> one = splat(T(1));
  const auto logit = [&](Index k) { return load(block.logits + k * kLanes<T>); };
  const auto is_label = [&](Index k) { return labels == static_cast<T>(k); };

  Vec<T> top = logit(0);
  Vec<T> winner{};
  for (Index k = 1; k < block.classes; ++k) {
    winner = blend<T>(logit(k) > top, splat(static_cast<T>(k)), winner);
    top = blend<T>(logit(k) > top, logit(k), top);
  }
  Vec<T> total{};
  Vec<T> labelled{};
  for (Index k = 0; k < block.classes; ++k) {
    total += exponential<T>(logit(k) - top);
    labelled = blend<T>(is_label(k), logit(k) - top, labelled);
  }
  const auto probability = [&](Index k) { return exponential<T>(logit(k) - top) / total; };

  Vec<T> loss{};
  Vec<T> mean_error{};  // weighted by probability: the common term of softmax's Jacobian
  if (block.squared) {
    for (Index k = 0; k < block.classes; ++k) {
      const Vec<T> p = probability(k);
      const Vec<T> error = p - blend<T>(is_label(k), one);
      loss += T(0.5) * error * error;
      mean_error += p * error;
    }
  } else {
    loss = logarithm<T>(total) - labelled;
  }
  for (Index k = 0; block.gradient != nullptr && k < block.classes; ++k) {
    const Vec<T> p = probability(k);
    const Vec<T> error = p - blend<T>(is_label(k), one);
    const Vec<T> slope = block.squared ? p * (error - mean_error) : error;
    store(block.gradient + k * kLanes<T>, blend<T>(present, slope * block.gradient_scale));
  }
  return {sum_lanes<T>(blend<T>(present, loss)), sum_lanes<T>(blend<T>(winner == labels, one))};
}

}  // namespace specconv::kernels::SPECCONV_ISA::training

// Contract of the kernels around a network's graph: images, the loss and the optimisers. None of
// them branches on a pixel, a weight or a label, or uses one as an index. No pointer needs any
// alignment.
#pragma once

#include <cstdint>

#include "base/arithmetic.hpp"
#include "base/choice.hpp"

namespace specconv::kernels {

// One vector of samples, for softmax and then cross-entropy, or half the squared distance to the
// one-hot label. A lane whose label is no class has no loss, and a gradient of zero.
template <class T>
struct LossBlock {
  Index classes;
  const T* logits;  // [classes][lanes]
  const T* labels;  // [lanes]; -1 in a lane without a sample
  T* gradient;      // [classes][lanes], or null
  T gradient_scale;
  bool squared;
};

struct LossSums {
  double loss = 0;
  double correct = 0;  // samples whose first largest logit is their label's
};

template <class T>
struct Update {
  Mask wanted;  // or else every value is written back as it was
  T* parameters;
  const T* gradient;
  T* first_moment;  // null for SGD without momentum
  T* second_moment;
  T learning_rate, weight_decay, momentum;
  T beta2, epsilon;
  T first_rate, second_rate;  // 1 - beta, rounded once
  T first_correction;         // 1 / (1 - beta1^t)
  T second_correction;        // 1 / sqrt(1 - beta2^t)
};

template <class T>
struct TrainingKernels {
  void (*widen_bytes)(const std::uint8_t* bytes, T* out, Index count);  // to [0, 1]
  // To mean 0 and population deviation 1. A blank image becomes zeros.
  void (*standardize)(T* image, Index count);
  LossSums (*loss)(const LossBlock<T>&);

  // Adds arrays 1 to parts - 1 to array 0, in that order. Returns the result's sum of squares.
  T (*sum_arrays)(T* first, Index stride, int parts, Index count);
  // As torch.optim's, except that a moment close to underflow becomes zero.
  void (*sgd)(const Update<T>&, Range range);
  void (*adamw)(const Update<T>&, Range range);
};

}  // namespace specconv::kernels

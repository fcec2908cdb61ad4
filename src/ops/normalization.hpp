// What the normalisations are made of. Most work out a factor and an offset, which one pass then
// applies.
#pragma once

#include "ops/tensors.hpp"

namespace specconv::ops {

// All of these broadcast against the input.
struct Moments {
  Value &mean, &variance;
};
struct Affine {
  Value &scale, &bias;
  double epsilon;
};
struct Line {
  Value &factor, &offset;
};

Moments moments_of(Builder& builder, Value& x, Axes axes);
// Of each channel of each sample.
Moments image_moments(Builder& builder, Value& x);
// Of each channel, over the whole batch.
Moments batch_moments(Builder& builder, Value& x);

Value& deviation(Builder& builder, Value& variance, double epsilon);
Line line_for(Builder& builder, const Moments& moments, const Affine& affine);

Value& normalize(Builder& builder, Value& x, const Moments& moments, const Affine& affine);
// For moments that were measured on `x` and have gradients.
Value& normalize_about_mean(Builder& builder, Value& x, const Moments& moments,
                            const Affine& affine);
// Over the axes from `first_axis` on, by their own moments.
Value& normalize_layer(Builder& builder, Value& x, int first_axis, const Affine& affine);

}  // namespace specconv::ops

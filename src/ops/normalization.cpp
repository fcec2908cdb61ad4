#include "ops/normalization.hpp"

#include <utility>

namespace specconv::ops {
namespace {

// In one pass over `x`: the squares are taken about a rough mean, from a part of it.
Moments measure_in_one_pass(Builder& builder, Value& x, Axes axes, Value& part) {
  Value& rough = detach(builder, average(builder, Reduction::kSum, part, axes));
  Value& mean = average(builder, Reduction::kSum, x, axes);
  Value& squares = average(builder, Reduction::kSquares, x, axes, &rough);
  Value& gap = combine(builder, Binary::kSub, mean, rough);
  Value& excess = combine(builder, Binary::kMul, gap, gap);
  return {mean, apply(builder, {Unary::kClip, 0, __builtin_inff()},
                      combine(builder, Binary::kSub, squares, excess))};
}

Moments measure_once(Builder& builder, Value& x) {
  const std::span<Value*, 2> known = builder.known_moments(x);
  if (known[0] == nullptr) {
    Value& part = slice(builder, x, 0, 0, ceil_div<std::int64_t>(x.shape.samples(), 32));
    const Moments found =
        measure_in_one_pass(builder, x, axes_between(0, x.shape.rank) & ~2U, part);
    known[0] = &found.mean, known[1] = &found.variance;
  }
  return {*known[0], *known[1]};
}

// That of kLayerNormalization takes vectors along the rows, which must share their scale and bias.
bool suits_gradient(const Value& x, const Affine& affine) {
  const auto is_one_row = [](const Shape& shape) {
    return shape.rank == 0 || shape.elements() == shape[shape.rank - 1];
  };
  return x.shape.elements() > 0 && fastest_axis(x) == x.shape.rank - 1 &&
         is_one_row(affine.scale.shape) && is_one_row(affine.bias.shape);
}

}  // namespace

Moments moments_of(Builder& builder, Value& x, Axes axes) {
  Value& mean = average(builder, Reduction::kSum, x, axes);
  // The variance is least about the mean, so its gradient there is zero.
  return {mean, average(builder, Reduction::kSquares, x, axes, &detach(builder, mean))};
}

// A second pass costs little while the images are in the cache. And the program that saves it is
// quick only where it can sum down columns.
Moments image_moments(Builder& builder, Value& x) {
  constexpr std::int64_t kRowSpacing = 16;
  const Axes pixels = axes_between(2, x.shape.rank);
  const sc_machine& machine = builder.target().machine;
  if (pixels == 0 || x.shape[2] < kRowSpacing || fastest_axis(x) != 1 ||
      std::cmp_less_equal(x.bytes() / machine.threads, machine.l2_bytes))
    return moments_of(builder, x, pixels);
  Value& rows = slice(builder, x, 2, kRowSpacing / 2, x.shape[2] / kRowSpacing, kRowSpacing);
  return measure_in_one_pass(builder, x, pixels, rows);
}

// Each layer of a dense block normalises all earlier results again. Their moments are taken only
// once, and so those moments' gradients are spread over the images only once.
Moments batch_moments(Builder& builder, Value& x) {
  constexpr std::size_t kMostParts = 64;  // so that a few nodes cannot become a great many
  const Node* const concat = written_by(kConcat, x);
  if (concat == nullptr || concat->attributes<Concat>().axis != 1 ||
      concat->inputs.size() > kMostParts)
    return measure_once(builder, x);
  const std::size_t count = concat->inputs.size();
  auto** const parts = builder.make<Value*>(2 * std::ssize(concat->inputs));
  if (parts == nullptr) return {builder.nothing(), builder.nothing()};
  for (std::size_t i = 0; i < count; ++i) {
    const Moments part = measure_once(builder, *concat->inputs[i].value);
    parts[i] = &part.mean, parts[count + i] = &part.variance;
  }
  return {concatenate(builder, {parts, count}, 1), concatenate(builder, {parts + count, count}, 1)};
}

Value& deviation(Builder& builder, Value& variance, double epsilon) {
  return apply(builder, {Unary::kSqrt}, combine(builder, Binary::kAdd, variance, epsilon));
}

Line line_for(Builder& builder, const Moments& moments, const Affine& affine) {
  Value& factor = combine(builder, Binary::kDiv, affine.scale,
                          deviation(builder, moments.variance, affine.epsilon));
  return {factor, combine(builder, Binary::kSub, affine.bias,
                          combine(builder, Binary::kMul, moments.mean, factor))};
}

Value& normalize(Builder& builder, Value& x, const Moments& moments, const Affine& affine) {
  const Line line = line_for(builder, moments, affine);
  return multiply_add(builder, x, line.factor, &line.offset);
}

// Sums of gradients would cancel if the mean were far from zero, so it is taken off first.
Value& normalize_about_mean(Builder& builder, Value& x, const Moments& moments,
                            const Affine& affine) {
  Value& centre = detach(builder, moments.mean);
  Value& rest = combine(builder, Binary::kSub, moments.mean, centre);
  const Line line = line_for(builder, {rest, moments.variance}, affine);
  return multiply_add(builder, combine(builder, Binary::kSub, x, centre), line.factor,
                      &line.offset);
}

Value& normalize_layer(Builder& builder, Value& x, int first_axis, const Affine& affine) {
  Value &scale = expand(builder, affine.scale, x.shape),
        &bias = expand(builder, affine.bias, x.shape);
  if (first_axis == x.shape.rank - 1 && (!builder.is_training() || suits_gradient(x, affine))) {
    const LayerNormalization rows{affine.epsilon};
    return builder.compute(kLayerNormalization, {&x, &affine.scale, &affine.bias}, &rows, x.shape);
  }
  const Moments moments = moments_of(builder, x, axes_between(first_axis, x.shape.rank));
  Value& inverse = combine(builder, Binary::kDiv, builder.scalar(1),
                           deviation(builder, moments.variance, affine.epsilon));
  Value& centred = combine(builder, Binary::kSub, x, moments.mean);
  return multiply_add(builder, combine(builder, Binary::kMul, centred, inverse), scale, &bias);
}

}  // namespace specconv::ops

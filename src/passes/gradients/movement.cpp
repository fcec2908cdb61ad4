// The gradients of operators that move or mix elements: each runs its own rule backwards.
#include "passes/gradients/backward.hpp"

namespace specconv::passes {
namespace {

// The taps of every position.
struct TapTable {
  int taps;
  std::int32_t* indices;
  double* weights;

  TapTable(Builder& builder, std::int64_t positions, std::int64_t each)
      : taps(static_cast<int>(each)),
        indices(builder.take<std::int32_t>(positions * each)),
        weights(builder.take<double>(positions * each)) {}

  void operator()(Index position, std::int32_t* own_indices, double* own_weights) const {
    for (int tap = 0; tap < taps; ++tap) {
      own_indices[tap] = indices[position * taps + tap];
      own_weights[tap] = weights[position * taps + tap];
    }
  }
};

// The gradient of an axis of `size` elements, from that of its resampling.
Value& unresample(Builder& builder, const Resample& rule, std::int64_t size, Value& gradient) {
  const std::int64_t positions = gradient.shape[rule.axis], entries = positions * rule.taps;
  const TapTable forward(builder, positions, rule.taps);
  if (!builder.ok()) return builder.nothing();
  rule.find_taps(rule.rule, {0, static_cast<Index>(positions)}, forward.indices, forward.weights);
  const auto weight = [&](std::int64_t entry) {
    return rule.weighs ? forward.weights[entry] : 1.0;
  };
  auto* const counts = builder.take<std::int32_t>(size);
  if (counts == nullptr) return builder.nothing();
  std::int64_t taps = 1;
  for (std::int64_t i = 0; i < size; ++i) counts[i] = 0;
  for (std::int64_t entry = 0; entry < entries; ++entry) {
    if (weight(entry) != 0) taps = greater<std::int64_t>(taps, ++counts[forward.indices[entry]]);
  }
  const TapTable backward(builder, size, taps);
  if (!builder.ok()) return builder.nothing();
  for (std::int64_t i = 0; i < size * taps; ++i) backward.indices[i] = 0, backward.weights[i] = 0;
  for (std::int64_t entry = 0; entry < entries; ++entry) {
    if (weight(entry) == 0) continue;
    const std::int64_t source = forward.indices[entry], place = source * taps + --counts[source];
    backward.indices[place] = static_cast<std::int32_t>(entry / forward.taps);
    backward.weights[place] = weight(entry);
  }
  return resample_by(builder, gradient, {rule.axis, backward.taps, true}, size, backward);
}

Value& unslice(Builder& builder, Value& gradient, int axis, std::int64_t start, std::int64_t step,
               std::int64_t size) {
  const std::int64_t count = gradient.shape[axis];
  if (step == 1)
    return pad_with(builder, gradient, axis, start, size - start - count, builder.scalar(0));
  return resample_by(
      builder, gradient, {axis, 1, true}, size, [=](Index i, std::int32_t* index, double* weight) {
        const std::int64_t source = (i - start) / step;
        const bool is_taken = (i - start) % step == 0 && source >= 0 && source < count;
        *index = is_taken ? static_cast<std::int32_t>(source) : 0;
        *weight = is_taken ? 1 : 0;
      });
}

}  // namespace

void differentiate_view(Backward& backward, const Node& node, Value& gradient) {
  const auto& view = node.attributes<View>();
  Value& x = node.input();
  if (repeated_axes(node) != 0) return backward.give(x, gradient, node.output().shape);
  int order[kMaxRank] = {};
  for (int axis = 0; axis < x.shape.rank; ++axis) order[view.sources[axis]] = axis;
  Value* term = &transpose(backward.builder, gradient, order);
  for (int axis = 0; axis < x.shape.rank && backward.builder.ok(); ++axis) {
    term = &unslice(backward.builder, *term, axis, view.starts[axis], view.steps[order[axis]],
                    x.shape[axis]);
  }
  backward.give(x, *term);
}

void differentiate_reshape(Backward& backward, const Node& node, Value& gradient) {
  backward.give(node.input(), reshape(backward.builder, gradient, node.input().shape));
}

void differentiate_concat(Backward& backward, const Node& node, Value& gradient) {
  const int axis = node.attributes<Concat>().axis;
  std::int64_t start = 0;
  for (const Use& use : node.inputs) {
    backward.give(*use.value,
                  slice(backward.builder, gradient, axis, start, use.value->shape[axis]));
    start += use.value->shape[axis];
  }
}

void differentiate_resample(Backward& backward, const Node& node, Value& gradient) {
  const auto& forward = node.attributes<Resample>();
  backward.give(node.input(),
                unresample(backward.builder, forward, node.input().shape[forward.axis], gradient));
}

void differentiate_dropout(Backward& backward, const Node& node, Value& gradient) {
  Value* const inputs[] = {&gradient, &node.input(1)};
  backward.give(node.input(),
                backward.builder.move(kDropout, inputs, node.attribute_memory, gradient.shape));
}

void differentiate_pool(Backward& backward, const Node& node, Value& gradient) {
  Value& x = node.input();
  // A mean needs only the input's shape.
  Value& values = node.attributes<Pooling>().takes_maximum
                      ? backward.recall_activated(x)
                      : expand(backward.builder, backward.builder.scalar(0), x.shape);
  backward.give(x, backward.builder.compute(kPoolGradient, {&values, &gradient},
                                            node.attribute_memory, x.shape));
}

void differentiate_products(Backward& backward, const Node& node, Value& gradient) {
  Builder& builder = backward.builder;
  Value &a = node.input(kA), &b = node.input(kB);
  if (Backward::wants(&a))
    backward.give(a, multiply_matrices(builder, gradient, swap_last_axes(builder, b)));
  if (Backward::wants(&b))
    backward.give(b, multiply_matrices(builder, swap_last_axes(builder, a), gradient));
}

void differentiate_conv(Backward& backward, const Node& node, Value& output_gradient) {
  Builder& builder = backward.builder;
  const auto& conv = node.attributes<Conv>();
  Value &x = node.input(Conv::kX), &weights = node.input(Conv::kW), &y = node.output();
  Value& gradient = through_function(builder, conv.function, y, y, output_gradient);
  for (const int added : {Conv::kBias, Conv::kResidual}) {
    if (node.has_input(added)) backward.give(node.input(added), gradient, y.shape);
  }
  const ConvGradient wanted{conv, Backward::wants(&x), Backward::wants(&weights)};
  if (!wanted.wants_x && !wanted.wants_weights) return;
  Value* const inputs[] = {wanted.wants_weights ? &backward.recall_activated(x) : &x, &weights,
                           &gradient};
  const Shape shapes[] = {x.shape, weights.shape};
  const Node* const made = backward.add_node(
      kConvGradient, inputs, &wanted,
      std::span(shapes).subspan(wanted.wants_x ? 0 : 1, wanted.wants_x + wanted.wants_weights));
  if (made == nullptr) return;
  if (wanted.wants_x) backward.give(x, made->outputs.front());
  if (wanted.wants_weights) backward.give(weights, made->outputs.back());
}

}  // namespace specconv::passes

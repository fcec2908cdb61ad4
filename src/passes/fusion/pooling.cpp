#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

// Padding could count towards a mean, and has no bias.
bool is_unpadded(const Node& node, bool takes_maximum) {
  if (node.op != &kPool) return false;
  const auto& pooling = node.attributes<Pooling>();
  bool all = pooling.takes_maximum == takes_maximum;
  for (const Window::Axis& axis : pooling.window.axis) all &= axis.before == 0 && axis.after == 0;
  return all;
}

// Pools `x` just before the node `place`.
Node* insert_pooling(Builder& builder, const Node& like, Value* x, Node& place) {
  Shape pooled = like.output().shape;
  pooled[1] = x->shape.channels();
  const Value* const result = insert_like(builder, like, {x}, pooled, place);
  return result != nullptr ? result->producer : nullptr;
}

// Adds the convolution's bias to `x`, just before the node `place`.
Node* insert_bias(Builder& builder, const Node& conv, Value& x, Node& place) {
  Value* const terms[] = {&x, &conv.input(Conv::kBias)};
  const Formula sum{Binary::kAdd};
  builder.set_label(conv.label);
  Node* const add = builder.make_node(kMap, terms, &sum, {&x.shape, 1});
  if (add == nullptr) return nullptr;
  add->output().place.strides = x.place.strides;
  Graph::insert(*add, place);
  return add;
}

// `earlier` now reads the pooling that was moved ahead of it, and takes the old one's place.
void follow_pooling(Builder& builder, Node& earlier, Node& old, Node& moved) {
  Graph::connect(earlier.inputs[0], &moved.output());
  earlier.output().shape = old.output().shape;
  earlier.output().place.strides = old.output().place.strides;
  builder.graph().supersede(old, earlier);
}

}  // namespace

// Both are linear, one along the channels and the other along the image. DenseNet's transitions
// then take a quarter of the multiplications.
void pool_first(Builder& builder, Node& node) {
  if (!is_unpadded(node, false)) return;
  Node* const conv = written_by(kConv, node.input());
  if (conv == nullptr || !node.input().has_one_reader() || !conv->attributes<Conv>().is_pointwise())
    return;
  const Shape result = node.output().shape;
  Value* const x = &conv->input(Conv::kX);
  if (2 * result.pixels() > x->shape.pixels() || conv->input(Conv::kW).shape.channels() == 1)
    return;
  if (Node* const pool = insert_pooling(builder, node, x, *conv))
    follow_pooling(builder, *conv, node, *pool);
}

// For the same reason, an Inception block can pool a quarter of the channels.
void pool_last(Builder& builder, Node& node) {
  if (node.op != &kConv || !node.attributes<Conv>().is_pointwise()) return;
  const Value& pooled = node.input(Conv::kX);
  const Node* const old = pooled.has_one_reader() ? written_by(kPool, pooled) : nullptr;
  const Shape& result = node.output().shape;
  if (old == nullptr || old->attributes<Pooling>().takes_maximum ||
      old->input().shape != pooled.shape || 2 * result.channels() > pooled.shape.channels())
    return;
  Value* const narrowed =
      insert_like(builder, node, {&old->input(), &node.input(Conv::kW)}, result, node);
  if (narrowed == nullptr) return;
  Node* last = insert_pooling(builder, *old, narrowed, node);
  if (last != nullptr && node.has_input(Conv::kBias))
    last = insert_bias(builder, node, last->output(), node);
  if (last != nullptr) Graph::redirect(node.output(), last->output());
}

// Neither changes which element is greatest. The backward pass then masks and sums the pooled
// gradient, which is smaller. In inference, the convolution's epilogue does both for nothing.
void activate_after_pooling(Builder& builder, Node& node) {
  if (!builder.is_training() || !is_unpadded(node, true)) return;
  Node* const map = node.input().has_one_reader() ? written_by(kMap, node.input()) : nullptr;
  if (map == nullptr || map->has_input(kB) || !map->input().has_one_reader() ||
      !slope_shows_in_result(map->attributes<Formula>().function))
    return;
  Node* const conv = written_by(kConv, map->input());
  if (conv == nullptr || conv->attributes<Conv>().kind == Conv::Kind::kProduct) return;
  Node* const pool = insert_pooling(builder, node, &conv->output(), *map);
  if (pool == nullptr) return;
  follow_pooling(builder, *map, node, *pool);
  if (!conv->has_input(Conv::kBias)) return;
  const Node* const add = insert_bias(builder, *conv, pool->output(), *map);
  if (add == nullptr) return;
  Graph::connect(map->inputs[kA], &add->output());
  Graph::connect(conv->inputs[Conv::kBias], nullptr);
}

}  // namespace specconv::passes

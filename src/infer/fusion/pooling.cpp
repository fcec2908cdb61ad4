#include "infer/fusion/fusion.hpp"

namespace specconv::infer {
namespace {

using strided::Conv;
using strided::Window;

bool is_pointwise(const Conv& conv) {
  bool all = conv.kind == Conv::Kind::kForward;
  for (const Window::Axis& axis : conv.window.axis)
    all &= axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
  return all;
}

// Padding could count towards a mean, and has no bias.
bool is_plain_mean(const strided::Pooling& pooling) {
  bool all = !pooling.takes_maximum;
  for (const Window::Axis& axis : pooling.window.axis) all &= axis.before == 0 && axis.after == 0;
  return all;
}

}  // namespace

// Both are linear, one along the channels and the other along the image. DenseNet's transitions
// then take a quarter of the multiplications.
void pool_first(Builder& builder, Node& node) {
  if (node.op != &strided::kPool || !is_plain_mean(node.attributes<strided::Pooling>())) return;
  Node* const conv = written_by(strided::kConv, node.input());
  if (conv == nullptr || !node.input().has_one_reader() || !is_pointwise(conv->attributes<Conv>()))
    return;
  const Shape result = node.output().shape;
  Value* const x = &conv->input(Conv::kX);
  if (2 * result.pixels() > x->shape.pixels() || conv->input(Conv::kW).shape.channels() == 1)
    return;
  Shape pooled = result;
  pooled[1] = x->shape.channels();
  builder.set_label(node.label);
  Node* const pool =
      builder.make_node(strided::kPool, {&x, 1}, node.attribute_memory, {&pooled, 1});
  if (pool == nullptr) return;
  pool->op->place(*pool);
  Graph::insert(*pool, *conv);
  Graph::connect(conv->inputs[Conv::kX], &pool->output());
  conv->output().shape = result;
  conv->output().place.strides = node.output().place.strides;
  builder.graph().supersede(node, *conv);
}

}  // namespace specconv::infer

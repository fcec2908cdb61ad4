// Squeeze-and-excitation multiplies each channel by a gate, which it computes from the means of all
// channels. So the tensor would have to be stored whole, and read twice.
#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

bool is_bare(const Node* node, Binary kind) {
  return node != nullptr && node->op == &kMap && !node->has_input(kC) &&
         node->attributes<Formula>() == Formula{kind};
}

bool is_mean_of_image(const Node& node) {
  if (node.op != &kReduce) return false;
  const Shape &whole = node.input().shape, &mean = node.output().shape;
  const auto& [reduction, factor] = node.attributes<Reduce>();
  return reduction == Reduction::kSum && whole.rank > 2 && mean.pixels() == 1 &&
         mean.elements() == whole[0] * whole[1] &&
         factor == 1 / static_cast<double>(whole.pixels());
}

}  // namespace

void add_one_to_gate(Builder& builder, Node& node) {
  if (builder.is_training() || !is_bare(&node, Binary::kAdd)) return;
  for (const int side : {kA, kB}) {
    Value &x = node.input(side), &gated = node.input(kA + kB - side);
    const Node* const product = gated.has_one_reader() ? written_by(kMap, gated) : nullptr;
    if (!is_bare(product, Binary::kMul) || x.shape != gated.shape) continue;
    const int x_side = &product->input(kA) == &x ? kA : kB;
    Value& gate = product->input(kA + kB - x_side);
    if (&product->input(x_side) != &x || gate.is_constant() || gate.shape.rank != x.shape.rank ||
        x.shape.rank < 3 || gate.shape.pixels() > 1 || x.shape.pixels() == 1)
      continue;
    Value* const raised = insert_like(builder, node, {&gate, &builder.scalar(1)}, gate.shape, node);
    if (raised == nullptr) return;
    node.attributes<Formula>() = {Binary::kMul};
    node.label = product->label;
    return Graph::connect(node.inputs[kA + kB - side], raised);
  }
}

void squeeze_first(Builder& builder, Node& node) {
  if (builder.is_training() || !is_mean_of_image(node)) return;
  const Node* const conv = written_by(kConv, node.input());
  if (conv == nullptr || !conv->attributes<Conv>().is_pointwise()) return;
  Value& x = conv->input(Conv::kX);
  // The weights are read once more, which must cost less than the pass that it saves.
  if (x.shape.channels() > lesser(node.input().shape.channels(), x.shape.pixels() / 4)) return;
  Shape squeezed = node.output().shape;
  squeezed[1] = x.shape.channels();
  Value* const mean = insert_like(builder, node, {&x}, squeezed, node);
  if (mean == nullptr) return;
  Value* const result = insert_like(
      builder, *conv, {mean, &conv->input(Conv::kW), nullptr, conv->inputs[Conv::kBias].value},
      node.output().shape, node);
  if (result != nullptr) Graph::redirect(node.output(), *result);
}

}  // namespace specconv::passes

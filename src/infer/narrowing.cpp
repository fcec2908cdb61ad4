#include "infer/narrowing.hpp"

#include <algorithm>

#include "ops/strided/operators.hpp"

namespace specconv::infer {
namespace {

using namespace ops::strided;

// These take no other type for their output than their first input's.
bool keeps_type(const Node& node) {
  return node.op == &kView || node.op == &kReshape || node.op == &kPool ||
         node.op == &kPoolGradient;
}

// Whether the node can read and write bfloat16 at all.
bool takes_narrow(const Node& node) {
  return keeps_type(node) || node.op == &kMap || node.op == &kProgram || node.op == &kConcat ||
         node.op == &kResample || node.op == &kReduce;
}

bool is_image_of_convolution(const Use& use) {
  const Node& node = *use.reader;
  const auto input = &use - node.inputs.data();
  if (node.op == &kConvGradient) return input != ConvGradient::kW;
  return node.op == &kConv && (input == Conv::kX || input == Conv::kResidual);
}

// From the last node to the first, a value's flags say what its readers need, and would like.
bool needs_float32(const Use& use) {
  const Node& node = *use.reader;
  if (keeps_type(node)) return node.output().needs_float32;
  return !takes_narrow(node) && !is_image_of_convolution(use);
}

bool is_statistic(const Value& value) {
  const Node& node = *value.producer;
  if (node.op == &kResample) return node.attributes<Resample>().taps > 2;  // it sums in its output
  return node.op == &kReduce || is_sum_of_program(value);
}

void note_wishes(const Builder& builder, Value& value) {
  for (const Use* use = value.readers; use != nullptr; use = use->next) {
    value.needs_float32 |= needs_float32(*use);
    if (builder.is_backward(*use->reader) != builder.is_backward(*value.producer)) continue;
    value.is_narrow |= is_image_of_convolution(*use) ||
                       std::ranges::any_of(use->reader->outputs, &Value::is_narrow);
  }
  value.is_narrow &= value.place.is_in_arena() && !value.needs_float32 && !is_statistic(value);
}

bool can_write_narrow(const Node& node, const Value& output) {
  if (node.op == &kConv) return true;
  if (node.op == &kConvGradient)
    return node.attributes<ConvGradient>().wants_x && &output == &node.output();
  return takes_narrow(node) && std::ranges::any_of(node.inputs, [](const Use& use) {
           return use.value != nullptr && use.value->is_narrow;
         });
}

// Puts a copy of the given type before one reader.
void convert(Builder& builder, Use& use, bool is_narrow) {
  const Formula copy;
  builder.set_label({use.reader->label.name, -1, "Cast"});
  Node* const node = builder.make_node(kMap, {&use.value, 1}, &copy, {&use.value->shape, 1});
  if (node == nullptr) return;
  node->output().is_narrow = is_narrow;
  node->output().place.strides = dense_strides(node->output().shape, fastest_axis(*use.value));
  Graph::insert(*node, *use.reader);
  Graph::connect(use, &node->output());
}

}  // namespace

void narrow_activations(Builder& builder) {
  Graph& graph = builder.graph();
  for (const Node* node = &graph.last(); node != nullptr; node = node->previous) {
    for (Value& output : node->outputs) note_wishes(builder, output);
  }
  for (Node& node : graph) {
    for (Value& output : node.outputs) {
      output.is_narrow = keeps_type(node) ? node.input().is_narrow
                                          : output.is_narrow && can_write_narrow(node, output);
    }
    if (node.op == &kPoolGradient && node.input(1).is_narrow != node.input().is_narrow)
      convert(builder, node.inputs[1], node.input().is_narrow);
  }
}

}  // namespace specconv::infer

#include "passes/precision.hpp"

#include <algorithm>

#include "ops/primitives/primitives.hpp"

namespace specconv::passes {
namespace {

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

bool is_narrow(const Value& value) { return value.type == kBfloat16; }
bool wants_narrow(const Value& value) { return value.wanted_type == kBfloat16; }

bool needs_float32(const Use& use) {
  const Node& node = *use.reader;
  if (keeps_type(node)) return node.output().wanted_type == SC_ELEMENT_FLOAT32;
  return !takes_narrow(node) && !is_image_of_convolution(use);
}

bool is_statistic(const Value& value) {
  return value.producer->op == &kReduce || is_sum_of_program(value);
}

// From the last node to the first: float32 if a reader needs it, or else bfloat16 if one would
// like.
void note_wanted_type(const Builder& builder, Value& value) {
  bool is_liked = false;
  for (const Use* use = value.readers; use != nullptr; use = use->next) {
    if (needs_float32(*use)) value.wanted_type = SC_ELEMENT_FLOAT32;
    if (builder.is_backward(*use->reader) != builder.is_backward(*value.producer)) continue;
    is_liked |=
        is_image_of_convolution(*use) || std::ranges::any_of(use->reader->outputs, wants_narrow);
  }
  if (is_liked && value.wanted_type == 0 && value.place.is_in_arena() && !is_statistic(value))
    value.wanted_type = kBfloat16;
}

bool can_write_narrow(const Node& node, const Value& output) {
  if (node.op == &kConv) return true;
  if (node.op == &kConvGradient)
    return node.attributes<ConvGradient>().wants_x && &output == &node.output();
  return takes_narrow(node) && std::ranges::any_of(node.inputs, [](const Use& use) {
           return use.value != nullptr && is_narrow(*use.value);
         });
}

// Puts a copy of the given type before one reader.
void convert(Builder& builder, Use& use, sc_element_type type) {
  const Formula copy;
  builder.set_label({use.reader->label.name, use.reader->label.number, "Cast"});
  Node* const node = builder.make_node(kMap, {&use.value, 1}, &copy, {&use.value->shape, 1});
  if (node == nullptr) return;
  node->output().type = type;
  node->output().place.strides = dense_strides(node->output().shape, fastest_axis(*use.value));
  Graph::insert(*node, *use.reader);
  Graph::connect(use, &node->output());
}

}  // namespace

void narrow_activations(Builder& builder) {
  Graph& graph = builder.graph();
  for (const Node* node = &graph.last(); node != nullptr; node = node->previous) {
    for (Value& output : node->outputs) note_wanted_type(builder, output);
  }
  for (Node& node : graph) {
    for (Value& output : node.outputs) {
      if (keeps_type(node) ? is_narrow(node.input())
                           : wants_narrow(output) && can_write_narrow(node, output))
        output.type = kBfloat16;
    }
    if (node.op == &kPoolGradient && node.input(1).type != node.input().type)
      convert(builder, node.inputs[1], node.input().type);
  }
}

}  // namespace specconv::passes

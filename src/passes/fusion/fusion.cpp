#include "passes/fusion/fusion.hpp"

namespace specconv::passes {

void apply_in_order(Builder& builder, std::initializer_list<void (*)(Builder&, Node&)> rewrites) {
  Graph& graph = builder.graph();
  for (const auto rewrite : rewrites) {
    if (builder.ok()) graph.remove_unread();
    for (Node& node : graph) {
      if (builder.ok()) rewrite(builder, node);
    }
  }
  if (builder.ok()) graph.remove_unread();
}

Value* insert_node(Builder& builder, const Layer& layer, std::span<Value* const> inputs,
                   Node& place) {
  builder.set_label(layer.label);
  Node* const node = builder.make_node(layer.op, inputs, layer.attributes, {&layer.shape, 1});
  if (node == nullptr) return nullptr;
  node->output().type = layer.type;
  node->op->place(*node);
  Graph::insert(*node, place);
  return &node->output();
}

Value* insert_like(Builder& builder, const Node& like, std::initializer_list<Value*> inputs,
                   const Shape& shape, Node& place) {
  const Layer layer{*like.op, like.attribute_memory, like.label, shape, (*inputs.begin())->type};
  return insert_node(builder, layer, inputs, place);
}

// Gates come first, since their inputs have two readers until then.
void fuse_layers(Builder& builder) {
  apply_in_order(
      builder, {expand_last, recognize_gate, add_one_to_gate, squeeze_first, pool_first, pool_last,
                activate_after_pooling, join_epilogue, scale_hard_swish, join_parts});
}

void fuse_epilogues(Builder& builder) { apply_in_order(builder, {join_epilogue}); }

void fuse_passes(Builder& builder) { apply_in_order(builder, {join_formulas, join_programs}); }

}  // namespace specconv::passes

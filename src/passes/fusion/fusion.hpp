// Rewrites that leave fewer passes over memory. Each looks from one node back at the nodes that
// wrote its inputs.
#pragma once

#include "ops/tensors.hpp"

namespace specconv::passes {

using namespace ops;

// Before all others, and only for a graph that is quantised.
void fuse_integers(Builder& builder);
// Before any backward pass, so it leaves only nodes that can be differentiated.
void fuse_layers(Builder& builder);
// After any backward pass: neighbouring passes over memory become one.
void fuse_passes(Builder& builder);
// In place of both, in little code: convolutions take over the formulas that follow them.
void fuse_epilogues(Builder& builder);

// Takes each rewrite through all nodes before the next.
void apply_in_order(Builder& builder, std::initializer_list<void (*)(Builder&, Node&)> rewrites);

// What a new node is made of.
struct Layer {
  const Operator& op;
  const void* attributes;
  Label label;
  Shape shape;
  sc_element_type type;

  static Layer like(const Node& node, sc_element_type type) {
    return {*node.op, node.attribute_memory, node.label, node.output().shape, type};
  }
};

// Puts one just before `place`. Returns its result, or null on failure.
Value* insert_node(Builder& builder, const Layer& layer, std::span<Value* const> inputs,
                   Node& place);
// The same, with the operator, attributes and label of `like`.
Value* insert_like(Builder& builder, const Node& like, std::initializer_list<Value*> inputs,
                   const Shape& shape, Node& place);

// A formula of broadcast values is computed before they are broadcast.
void expand_last(Builder& builder, Node& node);
// x * gate(x), in any of the exporters' spellings, becomes one function.
void recognize_gate(Builder& builder, Node& node);
// A mean over windows moves ahead of the pointwise convolution that it reads.
void pool_first(Builder& builder, Node& node);
// A mean that keeps its image's size moves behind a pointwise convolution to fewer channels.
void pool_last(Builder& builder, Node& node);
// In inference, x + x * gate becomes x * (gate + 1), where the gate is the same all over an image.
void add_one_to_gate(Builder& builder, Node& node);
// In inference, the mean of a pointwise layer's image comes from that of its input. The layer can
// then wait for the gate that follows from the mean, and apply it in its epilogue.
void squeeze_first(Builder& builder, Node& node);
// In training, a maximum over windows moves ahead of the bias and the activation before it.
void activate_after_pooling(Builder& builder, Node& node);
// A convolution takes over the formula that reads it.
void join_epilogue(Builder& builder, Node& node);
// In inference, a convolution also takes over numbers that scale and shift its hard swish.
void scale_hard_swish(Builder& builder, Node& node);
// A formula takes over the one that it reads.
void join_formulas(Builder& builder, Node& node);
// Formulas and sums over one shape become a program.
void join_programs(Builder& builder, Node& node);
// A concatenation reads an earlier one, or a tensor that was split, in place of its parts.
void join_parts(Builder& builder, Node& node);

}  // namespace specconv::passes

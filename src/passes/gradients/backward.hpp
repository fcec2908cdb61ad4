// The gradients of a graph's values, as the backward pass gathers them.
#pragma once

#include "ops/tensors.hpp"

namespace specconv::passes {

using namespace ops;

class Backward {
 public:
  // Marks the values that depend on an input with a gradient.
  explicit Backward(Builder& into);

  Builder& builder;

  static bool wants(const Value* value) { return value != nullptr && value->needs_gradient; }
  // Null if nothing has given it one.
  Value* gradient_of(const Value& value) const;

  // Adds `term` to the value's gradient, summed over the axes along which the value was broadcast
  // to `shape`. `term` broadcasts to that too.
  void give(Value& value, Value& term, const Shape& shape);
  void give(Value& value, Value& term) { give(value, term, value.shape); }

  // Appends a node with several outputs. Null on failure.
  Node* add_node(const Operator& op, std::span<Value* const> inputs, const void* attributes,
                 std::span<const Shape> shapes) const;

  // For a node that has no gradient.
  void refuse() const { builder.refuse(SC_UNSUPPORTED) << "has no gradient"; }

  // The value again, from a few cheap formulas if that spares storing it.
  Value& recall(Value& value, int depth = 2);
  // The same for the input of a convolution or a pooling, whose last formula may end in an
  // activation.
  Value& recall_activated(Value& value);

 private:
  Value& repeat(Node& formula, int depth);
};

// A broadcast view's source, with size 1 along the repeated axes. Any other value is itself.
Value& unrepeated(Builder& builder, Value& value);

// Each gives a node's inputs their terms, from the gradient of its output.
void differentiate_map(Backward& backward, const Node& node, Value& gradient);
void differentiate_reduce(Backward& backward, const Node& node, Value& gradient);
void differentiate_normalization(Backward& backward, const Node& node, Value& gradient);
void differentiate_view(Backward& backward, const Node& node, Value& gradient);
void differentiate_reshape(Backward& backward, const Node& node, Value& gradient);
void differentiate_concat(Backward& backward, const Node& node, Value& gradient);
void differentiate_resample(Backward& backward, const Node& node, Value& gradient);
void differentiate_dropout(Backward& backward, const Node& node, Value& gradient);
void differentiate_pool(Backward& backward, const Node& node, Value& gradient);
void differentiate_products(Backward& backward, const Node& node, Value& gradient);
void differentiate_conv(Backward& backward, const Node& node, Value& gradient);
void differentiate_exact_map(Backward& backward, const Node& node, Value& gradient);
void differentiate_scan(Backward& backward, const Node& node, Value& gradient);
void differentiate_gather(Backward& backward, const Node& node, Value& gradient);
void differentiate_scatter(Backward& backward, const Node& node, Value& gradient);

// The gradient of the input. With slope_shows_in_result(), the result may stand in for that.
Value& through_function(Builder& builder, Function function, Value& input, Value& result,
                        Value& output_gradient);

}  // namespace specconv::passes

#include "passes/gradients/backward.hpp"

#include <algorithm>

namespace specconv::passes {
namespace {

bool stops_gradient(const Node& node) {
  if (!is_real(node.output().type) && !is_half(node.output().type)) return true;
  return node.op == &kView && node.attributes<View>().stops_gradient;
}

}  // namespace

Backward::Backward(Builder& into) : builder(into) {
  for (Value* input = builder.graph().first_input(); input != nullptr; input = input->next_end)
    input->needs_gradient = input->gradient_array >= 0;
  for (const Node& node : builder.graph()) {
    for (const Use& use : node.inputs)
      node.output().needs_gradient |= wants(use.value) && !stops_gradient(node);
  }
}

Value* Backward::gradient_of(const Value& value) const {
  return value.gradient != nullptr ? &expand(builder, *value.gradient, value.shape) : nullptr;
}

void Backward::give(Value& value, Value& term, const Shape& shape) {
  if (!wants(&value)) return;
  Axes broadcast = 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    const int own = axis + value.shape.rank - shape.rank;
    if (shape[axis] != 1 && (own < 0 || value.shape[own] == 1)) broadcast |= 1U << axis;
  }
  Value* added = &unrepeated(builder, term);
  if (broadcast != 0 || shape.rank != value.shape.rank) {
    added = &expand(builder, *added, shape);
    if (broadcast != 0) added = &reduce(builder, Reduction::kSum, *added, broadcast);
    added = &reshape(builder, *added, value.shape);
  }
  Value*& sum = value.gradient;
  sum = sum != nullptr ? &combine(builder, Binary::kAdd, *sum, *added) : added;
}

Node* Backward::add_node(const Operator& op, std::span<Value* const> inputs, const void* attributes,
                         std::span<const Shape> shapes) const {
  Node* const node = builder.make_node(op, inputs, attributes, shapes);
  if (node == nullptr) return nullptr;
  op.place(*node);
  builder.graph().append(*node);
  return node;
}

Value& Backward::recall(Value& value, int depth) {
  Node* const node = depth > 0 ? written_by(kMap, value) : nullptr;
  if (node == nullptr || node->attributes<Formula>().function.kind != Unary::kNone) return value;
  return repeat(*node, depth - 1);
}

Value& Backward::recall_activated(Value& value) {
  Node* const node = value.has_one_reader() ? written_by(kMap, value) : nullptr;
  if (node == nullptr) return value;
  // Its own gradient needs only its result, so its input would be stored in place of that.
  const bool is_bare = node->attributes<Formula>().binary == Binary::kNone;
  if (is_bare && slope_shows_in_result(node->attributes<Formula>().function) &&
      &recall(node->input()) == &node->input()) {
    return value;
  }
  return repeat(*node, 2);
}

Value& Backward::repeat(Node& formula, int depth) {
  Value& value = formula.output();
  const auto is_large = [&](const Use& use) {
    return use.value != nullptr && distinct_elements(*use.value) == value.shape.elements();
  };
  // A shard of samples stays in the cache, where storing costs next to nothing.
  if (formula.attributes<Formula>().binary == Binary::kPow || fastest_axis(value) == 0 ||
      std::ranges::count_if(formula.inputs, is_large) != 1) {
    return value;
  }
  const auto operand = [&](int i) {
    return is_large(formula.inputs[i]) ? &recall(formula.input(i), depth) : formula.inputs[i].value;
  };
  return builder.compute(kMap, {operand(0), operand(1), operand(2)}, formula.attribute_memory,
                         value.shape);
}

Value& unrepeated(Builder& builder, Value& value) {
  const Node* const view = written_by(kView, value);
  const Axes repeated = view != nullptr ? repeated_axes(*view) : 0;
  return repeated != 0 ? reshape(builder, view->input(), collapsed(value.shape, repeated)) : value;
}

}  // namespace specconv::passes

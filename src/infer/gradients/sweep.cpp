#include "infer/gradients/sweep.hpp"

#include <algorithm>

namespace specconv::infer {
namespace {

bool stops_gradient(const Node& node) {
  return node.op == &strided::kView && node.attributes<strided::View>().stops_gradient;
}

}  // namespace

Sweep::Sweep(Builder& into, const std::uint8_t* wants_gradient, std::size_t input_count)
    : builder(into),
      inputs_(builder.make<Entry>(std::ssize(builder.graph().inputs()))),
      nodes_(builder.make<Entry>(builder.graph().last().position + 1)) {
  if (!builder.ok()) return;
  for (std::size_t i = 0; i < input_count; ++i) inputs_[i].is_wanted = wants_gradient[i] != 0;
  for (const Node& node : builder.graph()) {
    for (const Use& use : node.inputs)
      nodes_[node.position].is_wanted |= wants(use.value) && !stops_gradient(node);
  }
}

Sweep::Entry& Sweep::entry_of(const Value& value) const {
  return value.place.input >= 0 ? inputs_[value.place.input] : nodes_[value.producer->position];
}

bool Sweep::wants(const Value* value) const {
  return value != nullptr && value->producer != nullptr && entry_of(*value).is_wanted;
}

Value* Sweep::gradient_of(const Value& value) const {
  Value* const gradient = wants(&value) ? entry_of(value).gradient : nullptr;
  return gradient != nullptr ? &expand(builder, *gradient, value.shape) : nullptr;
}

void Sweep::give(Value& value, Value& term, const Shape& shape) {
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
  Value*& sum = entry_of(value).gradient;
  sum = sum != nullptr ? &combine(builder, Binary::kAdd, *sum, *added) : added;
}

Value& Sweep::recall(Value& value, int depth) {
  Node* const node = depth > 0 ? written_by(strided::kMap, value) : nullptr;
  if (node == nullptr || node->attributes<Formula>().function.kind != Unary::kNone) return value;
  return repeat(*node, depth - 1);
}

Value& Sweep::recall_activated(Value& value) {
  Node* const node = value.has_one_reader() ? written_by(strided::kMap, value) : nullptr;
  if (node == nullptr) return value;
  // Its own gradient needs only its result, so its input would be stored in place of that.
  const bool is_bare = node->attributes<Formula>().binary == Binary::kNone;
  if (is_bare && slope_shows_in_result(node->attributes<Formula>().function) &&
      &recall(node->input()) == &node->input()) {
    return value;
  }
  return repeat(*node, 2);
}

Value& Sweep::repeat(Node& formula, int depth) {
  Value& value = formula.output();
  const auto is_large = [&](const Use& use) {
    return use.value != nullptr && distinct_elements(*use.value) == value.shape.elements();
  };
  if (formula.attributes<Formula>().binary == Binary::kPow ||
      std::ranges::count_if(formula.inputs, is_large) != 1) {
    return value;
  }
  const auto operand = [&](int i) {
    return is_large(formula.inputs[i]) ? &recall(formula.input(i), depth) : formula.inputs[i].value;
  };
  return builder.compute(strided::kMap, {operand(0), operand(1), operand(2)},
                         formula.attribute_memory, value.shape);
}

Axes repeated_axes(const Node& view) {
  Axes repeated = 0;
  for (int axis = 0; axis < view.output().shape.rank; ++axis) {
    if (view.attributes<strided::View>().sources[axis] == strided::View::kRepeats)
      repeated |= 1U << axis;
  }
  return repeated;
}

Value& unrepeated(Builder& builder, Value& value) {
  const Node* const view = written_by(strided::kView, value);
  const Axes repeated = view != nullptr ? repeated_axes(*view) : 0;
  return repeated != 0 ? reshape(builder, view->input(), collapsed(value.shape, repeated)) : value;
}

}  // namespace specconv::infer

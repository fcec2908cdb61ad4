// The gradients of choices, running sums and indexing. Conditions and indices get none.
#include "ops/typed.hpp"

#include "passes/gradients/backward.hpp"

namespace specconv::passes {
namespace {

Picks picks_of(const Node& node, const Value& picked, std::span<Use> indices, Exact join) {
  Picks picks{node.attributes<Indexing>(), picked.shape};
  picks.indexing.join = join;
  for (const Use& use : indices) picks.indices[picks.index_count++] = use.value;
  return picks;
}

Value& zeros_like(Builder& builder, const Value& value) {
  return expand(builder, builder.scalar(0), value.shape);
}

}  // namespace

void differentiate_exact_map(Backward& backward, const Node& node, Value& gradient) {
  Builder& builder = backward.builder;
  if (node.attributes<Exact>() == Exact::kCast) return backward.give(node.input(), gradient);
  if (node.attributes<Exact>() != Exact::kWhere) return backward.refuse();
  Value &condition = node.input(kC), &zero = builder.scalar(0);
  backward.give(node.input(kA), where(builder, condition, gradient, zero), gradient.shape);
  backward.give(node.input(kB), where(builder, condition, zero, gradient), gradient.shape);
}

void differentiate_scan(Backward& backward, const Node& node, Value& gradient) {
  if (node.attributes<Exact>() != Exact::kAdd) return backward.refuse();
  backward.give(node.input(), scan(backward.builder, Exact::kAdd, gradient, 1, true));
}

void differentiate_gather(Backward& backward, const Node& node, Value& gradient) {
  Builder& builder = backward.builder;
  const Picks picks = picks_of(node, gradient, node.inputs.subspan(1), Exact::kAdd);
  backward.give(node.input(), scatter(builder, zeros_like(builder, node.input()), picks, gradient));
}

void differentiate_scatter(Backward& backward, const Node& node, Value& gradient) {
  Builder& builder = backward.builder;
  const Exact join = node.attributes<Indexing>().join;
  if (join != Exact::kCast && join != Exact::kAdd) return backward.refuse();
  Value& updates = *node.inputs.back().value;
  const Picks picks = picks_of(node, updates, node.inputs.subspan(1, node.inputs.size() - 2), join);
  backward.give(updates, gather(builder, gradient, picks));
  backward.give(node.input(), join == Exact::kAdd ? gradient
                                                  : scatter(builder, gradient, picks,
                                                            zeros_like(builder, updates)));
}

}  // namespace specconv::passes

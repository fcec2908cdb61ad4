#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

// What the value is a broadcast of, or else itself.
Value& unexpanded(Value& value) {
  const Node* const view = written_by(kView, value);
  return view != nullptr && repeated_axes(*view) != 0 ? view->input() : value;
}

}  // namespace

void expand_last(Builder& builder, Node& node) {
  Value& whole = node.output();
  if (node.op != &kMap || !whole.place.is_in_arena()) return;
  Value* sources[3] = {};
  Shape shape;
  for (const int i : {kA, kB, kC}) {
    if (!node.has_input(i)) continue;
    sources[i] = &unexpanded(node.input(i));
    shape = common_shape(builder, shape, sources[i]->shape);
  }
  if (shape.elements() >= whole.shape.elements()) return;
  builder.set_label(node.label);
  Node* const formula = builder.make_node(kMap, sources, node.attribute_memory, {&shape, 1});
  if (formula == nullptr) return;
  Value* const result = &formula->output();
  const View view = View::broadcast(shape, whole.shape);
  Node* const expansion = builder.make_node(kView, {&result, 1}, &view, {&whole.shape, 1});
  if (expansion == nullptr) return;
  for (Node* const added : {formula, expansion}) {
    added->op->place(*added);
    Graph::insert(*added, node);
  }
  Graph::redirect(whole, expansion->output());
}

}  // namespace specconv::passes

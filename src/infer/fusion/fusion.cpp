#include "infer/fusion/fusion.hpp"

namespace specconv::infer {
namespace {

void apply_in_turn(Builder& builder, std::initializer_list<void (*)(Builder&, Node&)> rewrites) {
  Graph& graph = builder.graph();
  for (const auto rewrite : rewrites) {
    if (builder.ok()) graph.remove_unread();
    for (Node& node : graph) {
      if (builder.ok()) rewrite(builder, node);
    }
  }
  if (builder.ok()) graph.remove_unread();
}

}  // namespace

// Gates come first, since their inputs have two readers until then.
void fuse_layers(Builder& builder) {
  apply_in_turn(builder, {recognize_gate, pool_first, join_epilogue, join_parts});
}

void fuse_passes(Builder& builder) { apply_in_turn(builder, {join_formulas, join_programs}); }

}  // namespace specconv::infer

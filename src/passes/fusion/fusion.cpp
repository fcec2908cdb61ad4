#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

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

}  // namespace

// Gates come first, since their inputs have two readers until then.
void fuse_layers(Builder& builder) {
  apply_in_order(
      builder, {expand_last, recognize_gate, add_one_to_gate, squeeze_first, pool_first, pool_last,
                activate_after_pooling, join_epilogue, scale_hard_swish, join_parts});
}

void fuse_epilogues(Builder& builder) { apply_in_order(builder, {join_epilogue}); }

void fuse_passes(Builder& builder) { apply_in_order(builder, {join_formulas, join_programs}); }

}  // namespace specconv::passes

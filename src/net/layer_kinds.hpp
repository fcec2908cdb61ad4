// What each kind of sc_layer is in a graph.
#pragma once

#include "net/net.hpp"

namespace specconv::net {

// Small enough that no product of sizes overflows before it is checked.
inline constexpr std::int64_t kLargestSide = 1 << 20;

// A layer on its way into the graph.
struct Draft {
  const sc_layer& given;
  const graph::Operator* op;
  graph::Label label;
  graph::Value* activations[2];  // that it reads
  Layer& layer;                  // has its tensors, still without shapes
  graph::Graph& graph;
  graph::Pool& pool;
  sc_error* error;
  bool is_frozen;
};

struct LayerKind {
  sc_layer_kind kind;
  const graph::Operator& op;
  // Checks the fields that this kind uses, describes its tensors, and adds its node.
  sc_status (*add)(Draft& draft);
  std::size_t tensors = 0;  // at most
  int activations = 1;
};

}  // namespace specconv::net

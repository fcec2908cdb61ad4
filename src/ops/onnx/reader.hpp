// Turns an sc_graph into primitives.
#pragma once

#include "ops/onnx/lowering.hpp"
#include "ops/onnx/names.hpp"

namespace specconv::onnx {

// Checks what a graph says of itself: its counts and its opset.
sc_status read_description(const sc_graph* given, sc_graph& graph, sc_error* error);

// What a graph computes from its constants alone. That is the same at every size of input, so a
// model works it out once, and all of its plans start from it.
struct Constants {
  Names names;
  std::int64_t given_bytes = 0;     // of the graph's own
  const bool* is_folded = nullptr;  // for each node
};

class Reader {
 public:
  // The graph has been through read_description(). `constants` may be null.
  Reader(Builder& builder, const sc_graph& graph, const Vocabulary& vocabulary,
         const Constants* constants = nullptr);

  // A reader that does this does nothing else. The result lives in the builder's heap.
  Constants fold_constants();

  // The input as the graph declares it. Messages name it from now on.
  sc_tensor declared_input(std::int64_t index);
  // Checks the value against the declaration. Give every input, then read the nodes.
  void give_input(const sc_tensor& declared, Value& given);
  void read_nodes();
  Value& output(std::int64_t index);

  // For a caller that goes from node to node itself, and so through both branches of each If.
  void read_node(const sc_node& node);
  Names& names() { return names_; }

 private:
  void write_given(const char* name, Value& value);
  void lower(const sc_node& node);
  // Of the output of an If or an Else.
  bool is_taken(const char* name);
  bool reads_only_constants(const sc_node& node) const;

  Builder& builder_;
  const sc_graph& graph_;
  const Vocabulary& vocabulary_;
  Names names_;
  std::int64_t given_bytes_ = 0;
  const bool* is_folded_;  // or null
};

}  // namespace specconv::onnx

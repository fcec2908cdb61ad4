// A list of nodes in the order in which they run. The first writes the graph's inputs and the last
// reads its outputs; the caller does the work of both.
#pragma once

#include "graph/operator.hpp"
#include "graph/pool.hpp"

namespace specconv::graph {

class Graph;

// Replaces `node`, or it and its neighbours, with something that computes the same. Returns whether
// it did.
using Rewrite = bool (*)(Graph& graph, Node& node);

class Graph {
 public:
  // The pool's memory that a graph takes. The Values of its weights are the caller's.
  static std::size_t room_for_ends(std::size_t inputs, std::size_t outputs);
  static std::size_t room_for_node(const Operator& op, std::size_t inputs, std::size_t outputs);

  // Building. The caller gives each input its shape, layout and needs_grad, then adds nodes.
  void start(Pool& pool, std::size_t input_count);
  // `attributes` is the operator's own struct, which is copied. The outputs have no shapes yet.
  Node& add(Pool& pool, const Operator& op, std::span<Value* const> inputs, const void* attributes,
            std::size_t output_count = 1);
  // The same, for a node that is not yet in any graph.
  static Node& make(Pool& pool, const Operator& op, std::span<Value* const> inputs,
                    const void* attributes, std::size_t output_count = 1);
  void append(Node& node);
  // From here on, values know their readers.
  void finish(Pool& pool, std::span<Value* const> outputs);
  // Takes the last node away, so that more can be added.
  void reopen();
  // Fails for what training cannot do: a node that nothing reads, or shared weights.
  sc_status check_readers(sc_error* error) const;

  std::span<Value> inputs() const { return first_->outputs; }
  std::span<Use> outputs() const { return last_->inputs; }

  // Offers each node in turn to the rewrites, until one of them takes it.
  void rewrite(std::span<const Rewrite> rewrites);
  // Removes a node with one output. Whoever read that now reads `replacement`.
  void bypass(Node& node, Value& replacement);
  // These do not keep a value's readers in order, so they are not for training. `value` may be
  // null.
  static void connect(Use& use, Value* value);
  void remove(Node& node);
  void remove_unread();
  // Removes `node`. An earlier one moves to its place, and writes for its readers.
  void supersede(Node& node, Node& earlier);
  // Puts a node from `make` before `place`, with the same position, and among its inputs' readers.
  static void insert(Node& node, Node& place);
  static void redirect(Value& value, Value& replacement);

  struct Iterator {
    Node* node;

    Node& operator*() const { return *node; }
    void operator++() { node = node->next; }
    bool operator==(const Iterator&) const = default;
  };
  Iterator begin() const { return {first_}; }
  Iterator end() const { return {nullptr}; }
  Node& last() const { return *last_; }

 private:
  void link_readers();

  Node* first_ = nullptr;
  Node* last_ = nullptr;
};

// Works out the shape, layout and needs_grad of a node's outputs, or of every node's.
sc_status infer(const Node& node, sc_error* error);
sc_status infer(const Graph& graph, sc_error* error);

}  // namespace specconv::graph

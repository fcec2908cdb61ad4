// A list of nodes in the order in which they run, between two that do nothing. The last of those
// reads the graph's outputs, so that no pass takes them for unread.
#pragma once

#include "graph/operator.hpp"

namespace specconv::graph {

class Graph {
 public:
  void append(Node& node);
  void add_input(Value& value) { inputs_.add(value); }
  void add_output(Value& value) { outputs_.add(value); }
  // Appends the last node, which has an input for each output of the graph. From here on, values
  // know their readers.
  void finish(Node& end);
  // Takes the last node away, so that more can be added.
  void reopen();

  // The others follow through Value::next_end.
  Value* first_input() const { return inputs_.first; }
  std::size_t output_count() const { return outputs_.count; }
  // Of a finished graph.
  std::span<Use> outputs() const { return last_->inputs; }

  // `value` may be null.
  static void connect(Use& use, Value* value);
  void remove(Node& node);
  void remove_unread();
  // Removes `node`. An earlier one moves to its place, and writes for its readers.
  void supersede(Node& node, Node& earlier);
  // Puts a new node before `place`, with the same position, and among its inputs' readers.
  static void insert(Node& node, Node& place);
  static void move(Node& node, Node& place);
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
  struct Ends {
    Value *first = nullptr, *last = nullptr;
    std::size_t count = 0;

    void add(Value& value) { last = (count++ == 0 ? first : last->next_end) = &value; }
  };

  Node* first_ = nullptr;
  Node* last_ = nullptr;
  Ends inputs_, outputs_;
};

}  // namespace specconv::graph

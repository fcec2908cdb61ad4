#include "graph/graph.hpp"

#include <algorithm>
#include <utility>

namespace specconv::graph {
namespace {

bool is_read(const Node& node) {
  return node.outputs.empty() || std::ranges::any_of(node.outputs, &Value::readers);
}

// The node keeps its own links, so that a loop over the graph can step past it.
void unlink(Node& node) {
  node.previous->next = node.next;
  node.next->previous = node.previous;
}

void link_before(Node& node, Node& place) {
  node.position = place.position;
  node.previous = place.previous;
  node.next = &place;
  place.previous->next = &node;
  place.previous = &node;
}

// For a node that is not yet among its inputs' readers.
void join_readers(Node& node) {
  for (Use& use : node.inputs) Graph::connect(use, std::exchange(use.value, nullptr));
}

}  // namespace

void Graph::append(Node& node) {
  if (last_ != nullptr) {
    node.position = last_->position + 1;
    node.previous = last_;
    last_->next = &node;
  } else {
    first_ = &node;
  }
  last_ = &node;
}

void Graph::finish(Node& end) {
  Value* output = outputs_.first;
  for (Use& use : end.inputs) use = {std::exchange(output, output->next_end), nullptr, &end};
  append(end);
  // A graph that was reopened still has its old lists of readers.
  for (Node& node : *this) {
    for (Value& result : node.outputs) result.readers = nullptr;
    for (Use& use : node.inputs) {
      if (use.value != nullptr) use.value->readers = nullptr;
    }
  }
  for (Node& node : *this) join_readers(node);
}

void Graph::connect(Use& use, Value* value) {
  if (use.value != nullptr) {
    Use** link = &use.value->readers;
    while (*link != &use) link = &(*link)->next;
    *link = use.next;
  }
  use.value = value;
  if (value == nullptr) return;
  use.next = value->readers;
  value->readers = &use;
}

void Graph::remove(Node& node) {
  for (Use& use : node.inputs) connect(use, nullptr);
  unlink(node);
  node.op = nullptr;
}

void Graph::remove_unread() {
  for (Node* node = last_->previous; node != first_; node = node->previous) {
    if (!is_read(*node)) remove(*node);
  }
}

void Graph::supersede(Node& node, Node& earlier) {
  redirect(node.output(), earlier.output());
  unlink(earlier);
  link_before(earlier, node);
  remove(node);
}

void Graph::insert(Node& node, Node& place) {
  link_before(node, place);
  join_readers(node);
}

void Graph::move(Node& node, Node& place) {
  unlink(node);
  link_before(node, place);
}

void Graph::redirect(Value& value, Value& replacement) {
  while (value.readers != nullptr) connect(*value.readers, &replacement);
}

void Graph::reopen() {
  last_ = last_->previous;
  last_->next = nullptr;
}

}  // namespace specconv::graph

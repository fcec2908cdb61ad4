#include "graph/graph.hpp"

#include <utility>

namespace specconv::graph {
namespace {

// Of the first and the last node.
constexpr Operator kEnd{.inputs = 0};

bool is_read(const Node& node) {
  bool found = node.outputs.empty();
  for (const Value& output : node.outputs) found = found || output.readers != nullptr;
  return found;
}

// The node keeps its own links, so that a loop over the graph can step past it.
void unlink(Node& node) {
  node.previous->next = node.next;
  node.next->previous = node.previous;
  node.op = nullptr;
}

void link_before(Node& node, Node& place) {
  node.position = place.position;
  node.previous = place.previous;
  node.next = &place;
  place.previous->next = &node;
  place.previous = &node;
}

}  // namespace

std::size_t Graph::room_for_node(const Operator& op, std::size_t inputs, std::size_t outputs) {
  return Pool::room_for<Node>() + Pool::room_for<Use>(greater(inputs, op.inputs)) +
         Pool::room_for<Value>(outputs) + Pool::room_for(op.attribute_bytes);
}

std::size_t Graph::room_for_end(std::size_t outputs) { return room_for_node(kEnd, outputs, 0); }

void Graph::start(Pool& pool) { append(*(first_ = &make(pool, kEnd, {}, nullptr, 0))); }

Node& Graph::make(Pool& pool, const Operator& op, std::span<Value* const> inputs,
                  const void* attributes, std::size_t output_count) {
  Node& node = pool.make<Node>().front();
  node.op = &op;
  node.inputs = pool.make<Use>(greater(inputs.size(), op.inputs));
  for (std::size_t i = 0; i < inputs.size(); ++i) node.inputs[i].value = inputs[i];
  for (Use& use : node.inputs) use.reader = &node;
  node.outputs = pool.make<Value>(output_count);
  for (Value& output : node.outputs) output.producer = &node;
  node.attribute_memory = pool.take(op.attribute_bytes);
  if (attributes != nullptr)
    __builtin_memcpy(node.attribute_memory, attributes, op.attribute_bytes);
  return node;
}

void Graph::append(Node& node) {
  if (last_ != nullptr) {
    node.position = last_->position + 1;
    node.previous = last_;
    last_->next = &node;
  }
  last_ = &node;
}

void Graph::finish(Pool& pool) {
  Node& end = make(pool, kEnd, {}, nullptr, 0);
  end.inputs = pool.make<Use>(outputs_.count);
  Value* output = outputs_.first;
  for (Use& use : end.inputs) use = {std::exchange(output, output->next_end), nullptr, &end};
  append(end);
  link_readers();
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
}

void Graph::remove_unread() {
  for (Node* node = last_->previous; node != first_; node = node->previous) {
    if (!is_read(*node)) remove(*node);
  }
}

void Graph::supersede(Node& node, Node& earlier) {
  redirect(node.output(), earlier.output());
  earlier.previous->next = earlier.next;
  earlier.next->previous = earlier.previous;
  link_before(earlier, node);
  remove(node);
}

void Graph::insert(Node& node, Node& place) {
  link_before(node, place);
  for (Use& use : node.inputs) connect(use, std::exchange(use.value, nullptr));
}

void Graph::redirect(Value& value, Value& replacement) {
  while (value.readers != nullptr) connect(*value.readers, &replacement);
}

void Graph::reopen() {
  last_ = last_->previous;
  last_->next = nullptr;
}

void Graph::link_readers() {
  for (Node& node : *this) {
    for (Value& output : node.outputs) output.readers = nullptr;
    for (Use& use : node.inputs) {
      if (use.value != nullptr) use.value->readers = nullptr;
    }
  }
  for (Node& node : *this) {
    for (Use& use : node.inputs) {
      if (use.value == nullptr) continue;
      use.next = use.value->readers;
      use.value->readers = &use;
    }
  }
}

}  // namespace specconv::graph

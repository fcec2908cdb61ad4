#include "graph/graph.hpp"

#include <utility>

namespace specconv::graph {
namespace {

// Of the first and the last node.
constexpr Operator kEnd{.inputs = 0};

std::size_t state_bytes(const Operator& op) {
  return op.state_bytes != nullptr ? op.state_bytes() : 0;
}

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

sc_status check_node(const Node& node, sc_error* error) {
  for (const Use& use : node.inputs) {
    if (use.needs_grad() && use.value->is_weights() && use.next != nullptr) {
      return node.label.failure(error, SC_UNSUPPORTED) << "trained weights cannot be shared";
    }
  }
  if (is_read(node)) return SC_OK;
  return node.label.failure(error, SC_INVALID_ARGUMENT) << "nothing reads its output";
}

}  // namespace

std::size_t Graph::room_for_ends(std::size_t inputs, std::size_t outputs) {
  return room_for_node(kEnd, 0, inputs) + room_for_node(kEnd, outputs, 0);
}

std::size_t Graph::room_for_node(const Operator& op, std::size_t inputs, std::size_t outputs) {
  return Pool::room_for<Node>() + Pool::room_for<Use>(greater(inputs, op.inputs)) +
         Pool::room_for<Value>(outputs) + Pool::room_for(op.attribute_bytes) +
         Pool::room_for(state_bytes(op));
}

void Graph::start(Pool& pool, std::size_t input_count) {
  first_ = &add(pool, kEnd, {}, nullptr, input_count);
  first_->label.name = "input";
}

Node& Graph::add(Pool& pool, const Operator& op, std::span<Value* const> inputs,
                 const void* attributes, std::size_t output_count) {
  append(make(pool, op, inputs, attributes, output_count));
  return *last_;
}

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
  node.state = pool.take(state_bytes(op));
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

void Graph::finish(Pool& pool, std::span<Value* const> outputs) {
  add(pool, kEnd, outputs, nullptr, 0).label.name = "output";
  link_readers();
}

sc_status Graph::check_readers(sc_error* error) const {
  for (const Node& node : *this) SPECCONV_TRY(check_node(node, error));
  return SC_OK;
}

void Graph::rewrite(std::span<const Rewrite> rewrites) {
  for (Node& node : *this) {
    for (const Rewrite apply : rewrites) {
      if (apply(*this, node)) break;
    }
  }
}

void Graph::bypass(Node& node, Value& replacement) {
  for (Use* use = node.output().readers; use != nullptr; use = use->next) use->value = &replacement;
  unlink(node);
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

sc_status infer(const Node& node, sc_error* error) {
  bool needs_grad = false;
  for (const Use& use : node.inputs) needs_grad = needs_grad || use.needs_grad();
  for (Value& output : node.outputs) {
    if (node.inputs.empty()) break;
    output.shape = node.input().shape;
    output.layout = node.input().layout;
    output.needs_grad = needs_grad;
  }
  return node.op->infer != nullptr ? node.op->infer(node, error) : sc_status{SC_OK};
}

sc_status infer(const Graph& graph, sc_error* error) {
  for (const Node& node : graph) SPECCONV_TRY(infer(node, error));
  return SC_OK;
}

}  // namespace specconv::graph

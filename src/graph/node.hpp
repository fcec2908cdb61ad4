// What a graph is made of: nodes, the values that they write, and the uses that read those.
#pragma once

#include <span>

#include "graph/arena.hpp"
#include "graph/place.hpp"

namespace specconv::graph {

struct Node;
struct Operator;
struct Use;

// A tensor: an activation, which one node writes into the arena, or weights, which the caller owns.
struct Value {
  Shape shape = {};
  Layout layout = Layout::kPlain;
  bool needs_grad = false;
  Node* producer = nullptr;                   // null for weights
  Use* readers = nullptr;                     // the latest first
  Buffer buffer = {};                         // of an activation
  std::int64_t weights_offset = 0;            // in elements, into the caller's array
  sc_element_type type = SC_ELEMENT_FLOAT32;  // this and the rest are for Layout::kStrided
  bool is_narrow = false;                     // its float32 numbers are stored as bfloat16
  bool needs_float32 = false;                 // a reader could not take that
  Place place = {};

  bool is_weights() const { return producer == nullptr; }
  std::int64_t stored_bytes() const { return is_narrow ? 2 : element_bytes(type); }
  bool is_constant() const {
    return place.owner != nullptr && place.owner->place.constant != nullptr;
  }
  inline bool has_one_reader() const;
};

// One input of a node. Each use of an activation gets a gradient of its own, so that no operator
// has to add to another's.
struct Use {
  Value* value = nullptr;  // null for an optional input that is left out
  Use* next = nullptr;     // of the same value
  Node* reader = nullptr;
  Buffer gradient;

  bool needs_grad() const { return value != nullptr && value->needs_grad; }
};

bool Value::has_one_reader() const { return readers != nullptr && readers->next == nullptr; }

// How messages and profiles refer to a node.
struct Label {
  const char* name = nullptr;  // valid only in planning
  int number = -1;             // a node without one is not timed
  const char* work = nullptr;  // the operators of ONNX that it stands for

  // Starts a message with the name, or else the number.
  Failure failure(sc_error* error, sc_status status) const {
    if (name != nullptr) return Failure(error, status) << "layer \"" << name << "\": ";
    return Failure(error, status) << "layer " << number << ": ";
  }
};

// Neighbouring nodes that take a few samples through all of them, then the next few, so that each
// finds in the cache what the last one wrote.
struct Stretch {
  int first_position, last_position;
  int turns;
  // So many take an equal run of the turns each, side by side, and need not wait for each other
  // after each node. If it is 1, all threads share every turn.
  int workers;

  int rounds() const { return turns / workers; }
};

struct Node {
  const Operator* op = nullptr;  // null once a rewrite has removed the node
  Label label;
  std::span<Use> inputs;
  std::span<Value> outputs;
  void* attribute_memory = nullptr;
  void* state = nullptr;  // the operator's own, for what it works out in planning

  int position = 0;  // rises in the order in which nodes run
  Node* previous = nullptr;
  Node* next = nullptr;
  const Stretch* stretch = nullptr;  // that it lies within
  bool takes_turns = false;          // or else it runs in the first turn alone

  Buffer saved;                       // what forward leaves for backward
  std::int64_t prepared_offset = -1;  // negative if the node prepares nothing

  int turns() const { return takes_turns ? stretch->turns : 1; }
  int turn_workers() const { return takes_turns ? stretch->workers : 1; }
  bool has_input(int i) const { return inputs[i].value != nullptr; }
  Value& input(int i = 0) const { return *inputs[i].value; }
  Value& output(int i = 0) const { return outputs[i]; }

  template <class Attributes>
  Attributes& attributes() const {
    return *static_cast<Attributes*>(attribute_memory);
  }

  // Whether the backward pass visits this node.
  bool needs_grad() const {
    for (const Value& value : outputs) {
      if (value.needs_grad) return true;
    }
    return false;
  }
};

}  // namespace specconv::graph

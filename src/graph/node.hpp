// What a graph is made of: nodes, the values that they write, and the uses that read those.
#pragma once

#include <span>

#include "graph/arena.hpp"
#include "graph/place.hpp"

namespace specconv::graph {

struct Frame;
struct Node;
struct Operator;
struct Plan;
class Stopwatch;
struct Use;

// A tensor: the result of a node, a constant, or one of the graph's inputs.
struct Value {
  Shape shape = {};
  sc_element_type type = SC_ELEMENT_FLOAT32;
  Place place = {};
  Node* producer = nullptr;  // null for a constant or an input
  Use* readers = nullptr;
  Buffer buffer = {};         // if it owns memory in the arena
  Value* next_end = nullptr;  // among the graph's inputs, or its outputs

  // In training, the number of the caller's array that holds its gradient, from the same
  // Place::start. An input's gradient goes to an output array, and an output's comes from an input.
  int gradient_array = -1;
  // What passes note while they work.
  bool needs_gradient = false;
  std::int8_t image_axes[3] = {0, 2, 3};  // its samples, rows and columns; see passes/groups
  Value* gradient = nullptr;
  sc_element_type wanted_type = 0;

  std::int64_t bytes() const { return shape.elements() * element_bytes(type); }
  int image_axis(int cut) const { return image_axes[cut]; }
  bool is_constant() const {
    return place.owner != nullptr && place.owner->place.constant != nullptr;
  }
  inline bool has_one_reader() const;
};

// One input of a node.
struct Use {
  Value* value = nullptr;  // null for an optional input that is left out
  Use* next = nullptr;     // of the same value
  Node* reader = nullptr;
};

bool Value::has_one_reader() const { return readers != nullptr && readers->next == nullptr; }

// How messages and profiles refer to a node.
struct Label {
  const char* name = nullptr;  // the caller's text; in net.h, valid only in planning
  int number = -1;             // where its time is added; a node without one is not timed
  const char* work = nullptr;  // the operators of ONNX that it stands for

  // Starts a message with the name, or else the number.
  Failure failure(sc_error* error, sc_status status) const {
    if (name != nullptr) return Failure(error, status) << "layer \"" << name << "\": ";
    return Failure(error, status) << "layer " << number << ": ";
  }
};

// Neighbouring nodes that take a piece of their tensors, a few samples or rows, through all of them
// before the next, so that each finds in the cache what the last one wrote.
struct FusedGroup {
  int first_position = 0, last_position = 0;
  // So many workers take pieces of their own, and need not wait for each other after each node. If
  // it is 1, all threads share every piece.
  int workers = 1;
  std::int64_t pieces = 1;       // that a worker takes through a node, roughly
  bool has_like_pieces = false;  // so each is just what its node was planned for
  Value memory;                  // for what never leaves the group
  void (*run)(const FusedGroup&, const Plan&, const Frame&, Stopwatch&) = nullptr;
};

struct Node {
  const Operator* op = nullptr;  // null once a pass has removed the node
  Label label;
  std::span<Use> inputs;
  std::span<Value> outputs;
  void* attribute_memory = nullptr;
  void* state = nullptr;  // the operator's own, for what it works out in planning

  int position = 0;  // rises in the order in which nodes run
  Node* previous = nullptr;
  Node* next = nullptr;
  FusedGroup* group = nullptr;  // that it lies within
  bool overlaps = false;        // the workers of that group compute some of its results twice
  // Null, or the node runs in pieces. Its operands then have the shapes of the largest piece, and
  // this is that of its whole first output.
  const Shape* whole_shape = nullptr;

  Buffer kept;                        // its own memory, for as long as it or its group runs
  std::int64_t prepared_offset = -1;  // negative if the node prepares nothing for steady inputs

  bool is_split() const { return whole_shape != nullptr; }
  bool has_unlike_pieces() const { return is_split() && !group->has_like_pieces; }
  int group_workers() const { return is_split() ? group->workers : 1; }
  bool has_input(int i) const { return inputs[i].value != nullptr; }
  Value& input(int i = 0) const { return *inputs[i].value; }
  Value& output(int i = 0) const { return outputs[i]; }

  template <class Attributes>
  Attributes& attributes() const {
    return *static_cast<Attributes*>(attribute_memory);
  }
};

}  // namespace specconv::graph

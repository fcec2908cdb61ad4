// Where the elements of a strided value lie.
#pragma once

#include <specconv/graph.h>

#include "graph/shape.hpp"

namespace specconv::graph {

struct Value;

// In elements, along each axis of a Shape.
struct Strides {
  std::int64_t of[kMaxRank] = {};

  std::int64_t& operator[](int axis) { return of[axis]; }
  std::int64_t operator[](int axis) const { return of[axis]; }
};

inline constexpr int kAnyAxis = -1;

struct Place {
  Strides strides = {};
  Value* owner = nullptr;      // of the memory, perhaps the value itself. Null until it is placed
  std::int64_t offset = 0;     // in elements, from the start of that memory
  int wanted_axis = kAnyAxis;  // that a reader would like to be the fastest
  bool is_whole = false;       // it fills memory of the arena that no other live value shares

  // Within a Stretch.
  bool is_of_one_turn = false;    // it has only that turn's samples
  std::int64_t turn_stride = 0;   // in elements, from those to the next turn's
  std::int64_t worker_bytes = 0;  // of an owner of one turn, from one worker's copy to the next

  // An owner's memory is one of these, or else its buffer in the arena.
  const void* constant = nullptr;
  int input = -1, output = -1;  // of the graph
  bool is_borrowed = false;     // a constant that outlives the plan

  bool is_in_arena() const { return constant == nullptr && input < 0 && output < 0; }
};

constexpr sc_element_type element_type_of(sc_dtype dtype) {
  return dtype == SC_FLOAT32 ? SC_ELEMENT_FLOAT32 : SC_ELEMENT_FLOAT64;
}
template <class P>
inline constexpr sc_element_type kElementOf = sizeof(typename P::Storage) == 4 ? SC_ELEMENT_FLOAT32
                                                                               : SC_ELEMENT_FLOAT64;

// 0 for a type that graphs cannot hold.
constexpr std::int64_t element_bytes(sc_element_type type) {
  if (type == SC_ELEMENT_FLOAT32 || type == SC_ELEMENT_INT32) return 4;
  if (type == SC_ELEMENT_FLOAT64 || type == SC_ELEMENT_INT64) return 8;
  return type == SC_ELEMENT_BOOL ? 1 : 0;
}

}  // namespace specconv::graph

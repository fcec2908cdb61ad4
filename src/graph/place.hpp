// Where the elements of a value lie.
#pragma once

#include "base/element.hpp"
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
  bool is_piece = false;       // it stands for the piece that a FusedGroup has in hand

  // An owner's memory is one of these, or else its buffer in the arena.
  const void* constant = nullptr;
  int input = -1, output = -1;  // among the caller's arrays
  bool is_borrowed = false;     // a constant that outlives the plan
  bool is_steady = false;       // an input that stays the same from prepare() through many runs
  std::int64_t start = 0;       // in elements, within the caller's array

  bool is_in_arena() const { return constant == nullptr && input < 0 && output < 0; }
};

}  // namespace specconv::graph

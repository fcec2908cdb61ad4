// Hands out a plan's memory, from the front. Nothing is freed, and no destructor runs.
#pragma once

#include <cstddef>
#include <new>
#include <span>

#include "base/arithmetic.hpp"

namespace specconv::graph {

class Pool {
 public:
  static constexpr std::size_t kAlignment = 8;

  // `memory` is aligned. Callers reserve what they take, so running out is a fault of ours.
  Pool(void* memory, std::size_t bytes) : next_(static_cast<std::byte*>(memory)), left_(bytes) {}

  // What take() and make() use up.
  static constexpr std::size_t room_for(std::size_t bytes) { return round_up(bytes, kAlignment); }
  template <class T>
  static constexpr std::size_t room_for(std::size_t count = 1) {
    return room_for(count * sizeof(T[1]));
  }

  std::size_t left() const { return left_; }

  void* take(std::size_t bytes) {
    const std::size_t room = room_for(bytes);
    if (room > left_) __builtin_trap();
    left_ -= room;
    next_ += room;
    return next_ - room;
  }

  template <class T>
  std::span<T> make(std::size_t count = 1) {
    static_assert(alignof(T) <= kAlignment);
    T* const first = static_cast<T*>(take(room_for<T>(count)));
    for (std::size_t i = 0; i < count; ++i) new (first + i) T;
    return {first, count};
  }

 private:
  std::byte* next_;
  std::size_t left_;
};

}  // namespace specconv::graph

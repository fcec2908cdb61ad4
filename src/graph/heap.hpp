// Hands out a plan's memory, from the caller's sc_allocate or its block. Nothing is freed, and no
// destructor runs.
#pragma once

#include <specconv/graph.h>

#include <new>

#include "base/arithmetic.hpp"

namespace specconv::graph {

class Heap {
 public:
  static constexpr std::size_t kLargestChunkBytes = std::size_t{64} << 10;

  Heap(sc_allocate allocate, void* state) : allocate_(allocate), state_(state) {}
  // One block on a cache line, which never grows.
  Heap(std::byte* block, std::size_t bytes) : next_(block), left_(bytes) {}

  // The bytes that make() uses up.
  template <class T>
  static constexpr std::size_t room_for(std::size_t count = 1) {
    return round_up(count * sizeof(T[1]), kAlignment);
  }

  // Null if there is no room.
  template <class T>
  T* make(std::size_t count = 1) {
    static_assert(alignof(T) <= kAlignment);
    T* const first = static_cast<T*>(cut(room_for<T>(count)));
    for (std::size_t i = 0; first != nullptr && i < count; ++i) new (first + i) T;
    return first;
  }

  // On a cache line, or null.
  std::byte* take(std::int64_t bytes) {
    if (bytes > PTRDIFF_MAX - kCacheLineBytes) return nullptr;
    const auto room = static_cast<std::size_t>(bytes + kCacheLineBytes);
    const bool is_large = room > chunk_bytes_ / 8 && allocate_ != nullptr;
    void* const memory = is_large ? allocate_(state_, room) : make<std::byte>(room);
    return memory != nullptr ? align_to_line(memory) : nullptr;
  }

 private:
  static constexpr std::size_t kAlignment = 8;

  // From the front of the chunk in hand, or else of a new one.
  void* cut(std::size_t bytes) {
    if (left_ <= bytes) {
      const std::size_t chunk = greater(bytes, chunk_bytes_);
      void* const memory =
          allocate_ != nullptr ? allocate_(state_, chunk + kCacheLineBytes) : nullptr;
      if (memory == nullptr) return nullptr;
      next_ = align_to_line(memory);
      left_ = chunk;
      chunk_bytes_ = lesser(chunk_bytes_ + chunk_bytes_ / 8, kLargestChunkBytes);
    }
    left_ -= bytes;
    next_ += bytes;
    return next_ - bytes;
  }

  sc_allocate allocate_ = nullptr;
  void* state_ = nullptr;
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
  std::size_t chunk_bytes_ = 2048;  // they grow slowly, so that a small device wastes little
};

}  // namespace specconv::graph

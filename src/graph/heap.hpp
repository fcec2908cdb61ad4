// Memory whose amount is not known beforehand, from the caller's sc_allocate.
#pragma once

#include <specconv/graph.h>

#include "graph/pool.hpp"

namespace specconv::graph {

class Heap {
 public:
  Heap(sc_allocate allocate, void* state) : allocate_(allocate), state_(state) {}

  // On a cache line, or null.
  std::byte* take(std::int64_t bytes) {
    constexpr std::int64_t kSmall = kChunkBytes / 8;
    if (bytes > PTRDIFF_MAX - kCacheLineBytes) return nullptr;
    const auto room = static_cast<std::size_t>(bytes + kCacheLineBytes);
    void* const memory = bytes > kSmall  ? allocate_(state_, room)
                         : reserve(room) ? pool_.take(room)
                                         : nullptr;
    return memory != nullptr ? align_to_line(memory) : nullptr;
  }

  // Null if there is no room.
  template <class T>
  T* make(std::size_t count = 1) {
    return reserve(Pool::room_for<T>(count)) ? pool_.make<T>(count).data() : nullptr;
  }

  // Whether the pool now has so much.
  bool reserve(std::size_t bytes) {
    bytes = Pool::room_for(bytes);
    if (pool_.left() > bytes) return true;
    bytes = greater(bytes, kChunkBytes);
    void* const memory = allocate_(state_, bytes + kCacheLineBytes);
    if (memory != nullptr) pool_ = Pool(align_to_line(memory), bytes);
    return memory != nullptr;
  }
  Pool& pool() { return pool_; }

 private:
  static constexpr std::size_t kChunkBytes = std::size_t{32} << 10;

  sc_allocate allocate_;
  void* state_;
  Pool pool_{nullptr, 0};
};

}  // namespace specconv::graph

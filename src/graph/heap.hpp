// Memory whose amount is not known beforehand, from the caller's sc_allocate or its block.
#pragma once

#include <specconv/graph.h>

#include "graph/pool.hpp"

namespace specconv::graph {

class Heap {
 public:
  Heap(sc_allocate allocate, void* state) : allocate_(allocate), state_(state) {}
  // One block, which never grows.
  explicit Heap(Pool block) : pool_(block) {}

  // On a cache line, or null.
  std::byte* take(std::int64_t bytes) {
    if (bytes > PTRDIFF_MAX - kCacheLineBytes) return nullptr;
    const auto room = static_cast<std::size_t>(bytes + kCacheLineBytes);
    void* const memory = room > chunk_bytes_ / 8 && allocate_ != nullptr ? allocate_(state_, room)
                         : reserve(room)                                 ? pool_.take(room)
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
    bytes = greater(bytes, chunk_bytes_);
    void* const memory =
        allocate_ != nullptr ? allocate_(state_, bytes + kCacheLineBytes) : nullptr;
    if (memory == nullptr) return false;
    pool_ = Pool(align_to_line(memory), bytes);
    chunk_bytes_ = lesser(chunk_bytes_ + chunk_bytes_ / 8, kLargestChunkBytes);
    return true;
  }
  Pool& pool() { return pool_; }

 private:
  static constexpr std::size_t kLargestChunkBytes = std::size_t{64} << 10;

  sc_allocate allocate_ = nullptr;
  void* state_ = nullptr;
  Pool pool_{nullptr, 0};
  std::size_t chunk_bytes_ = 2048;  // they grow slowly, so that a small device wastes little
};

}  // namespace specconv::graph

// Plans come and go with the sizes of the inputs, and faulting fresh small pages in for one would
// take as long as making it. So they use chunks of one size, which a model cuts from huge pages and
// hands from plan to plan.
#pragma once

#include <atomic>
#include <utility>

#include "host/model/blocks.hpp"

namespace specconv::host {

class ChunkPool {
 public:
  struct Chunk {
    Chunk* next;
    std::byte bytes[graph::Heap::kLargestChunkBytes + kCacheLineBytes];  // as a Heap asks for them
  };

  // One thread at a time. Null if there is no room.
  Chunk* take() {
    Chunk* chunk = idle_.load();
    while (chunk != nullptr && !idle_.compare_exchange_weak(chunk, chunk->next)) continue;
    if (chunk != nullptr) return chunk;
    void* const memory = Blocks::allocate(&memory_, sizeof(Chunk));
    return memory != nullptr ? new (memory) Chunk : nullptr;
  }

  // From any thread.
  void give_back(Chunk& chunk) {
    chunk.next = idle_.load();
    while (!idle_.compare_exchange_weak(chunk.next, &chunk)) continue;
  }

 private:
  Blocks memory_;
  std::atomic<Chunk*> idle_ = nullptr;
};

// It must not outlive its pool.
class PlanMemory {
 public:
  explicit PlanMemory(ChunkPool& pool) : pool_(pool) {}
  PlanMemory(const PlanMemory&) = delete;
  PlanMemory& operator=(const PlanMemory&) = delete;
  ~PlanMemory() {
    while (latest_ != nullptr) pool_.give_back(*std::exchange(latest_, latest_->next));
  }

  graph::Heap heap() {
    return {
        [](void* self, std::size_t bytes) { return static_cast<PlanMemory*>(self)->take(bytes); },
        this};
  }

 private:
  void* take(std::size_t bytes) {
    constexpr std::size_t kChunkBytes = sizeof ChunkPool::Chunk::bytes;
    if (bytes > kChunkBytes) return Blocks::allocate(&large_, bytes);
    if (latest_ == nullptr || bytes > kChunkBytes - used_) {
      ChunkPool::Chunk* const chunk = pool_.take();
      if (chunk == nullptr) return nullptr;
      chunk->next = std::exchange(latest_, chunk);
      used_ = 0;
    }
    return latest_->bytes + std::exchange(used_, used_ + bytes);
  }

  ChunkPool& pool_;
  ChunkPool::Chunk* latest_ = nullptr;
  std::size_t used_ = 0;  // of the latest
  Blocks large_;          // for what fits in no chunk
};

}  // namespace specconv::host

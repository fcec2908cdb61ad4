// Memory that is wiped before it is given back, and that needs no C++ runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace specconv::enclave {

inline void wipe(void* memory, std::size_t bytes) {
  std::memset(memory, 0, bytes);
  asm volatile("" : : "r"(memory) : "memory");  // or the compiler drops a store that nobody reads
}

// Hands out blocks of zeros, which all live as long as it does.
class WipedHeap {
 public:
  WipedHeap() = default;
  WipedHeap(const WipedHeap&) = delete;
  WipedHeap& operator=(const WipedHeap&) = delete;
  ~WipedHeap() {
    while (last_ != nullptr) {
      Block* const block = std::exchange(last_, last_->earlier);
      wipe(block + 1, block->bytes);
      std::free(block);
    }
  }

  // An sc_allocate.
  static void* allocate(void* heap, std::size_t bytes) {
    WipedHeap& self = *static_cast<WipedHeap*>(heap);
    if (bytes > PTRDIFF_MAX) return nullptr;
    self.asked_bytes_ += sizeof(Block) + bytes;
    auto* const block = static_cast<Block*>(std::calloc(1, sizeof(Block) + bytes));
    if (block == nullptr) return nullptr;
    *block = {std::exchange(self.last_, block), bytes};
    return block + 1;
  }

  // Null if there is no room.
  template <class T>
  T* take(std::size_t count) {
    if (count > PTRDIFF_MAX / sizeof(T)) return nullptr;
    return static_cast<T*>(allocate(this, count * sizeof(T)));
  }

  // Blocks for which there was no room count too.
  std::uint64_t asked_bytes() const { return asked_bytes_; }

 private:
  struct alignas(std::max_align_t) Block {
    Block* earlier;
    std::size_t bytes;
  };

  Block* last_ = nullptr;
  std::uint64_t asked_bytes_ = 0;
};

}  // namespace specconv::enclave

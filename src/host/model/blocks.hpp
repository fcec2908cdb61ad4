// Memory that is handed out in pieces and freed all at once.
#pragma once

#include <algorithm>
#include <vector>

#include "graph/heap.hpp"
#include "host/pages.hpp"

namespace specconv::host {

class Blocks {
 public:
  Blocks() = default;
  Blocks(const Blocks&) = delete;
  Blocks& operator=(const Blocks&) = delete;

  // An sc_allocate, whose heap is a Blocks.
  static void* allocate(void* self, std::size_t bytes) {
    return static_cast<Blocks*>(self)->take(bytes);
  }
  graph::Heap heap() { return {allocate, this}; }

 private:
  void* take(std::size_t bytes) noexcept {
    // Blocks grow, so that a small model stays small and a large one lies on huge pages.
    constexpr std::size_t kLeastBytes = std::size_t{128} << 10, kMostBytes = std::size_t{64} << 20;
    if (blocks_.empty() || bytes > blocks_.back().bytes - used_) {
      const std::size_t last = blocks_.empty() ? 0 : blocks_.back().bytes;
      Pages block = allocate_pages(std::max(bytes, std::clamp(2 * last, kLeastBytes, kMostBytes)));
      if (!block.memory) return nullptr;
      blocks_.push_back(std::move(block));
      used_ = 0;
    }
    used_ += bytes;
    return blocks_.back().memory.get() + (used_ - bytes);
  }

  std::vector<Pages> blocks_;
  std::size_t used_ = 0;  // of the last
};

}  // namespace specconv::host

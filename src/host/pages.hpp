// Memory on huge pages, where there is enough of it. A tile's frequencies lie far apart, on more
// small pages than the TLB holds.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <limits>
#include <memory>

#include "base/arithmetic.hpp"

namespace specconv::host {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

struct Pages {
  std::unique_ptr<std::byte, decltype(&std::free)> memory{nullptr, &std::free};
  std::size_t bytes = 0;
};

// A large result is fresh from the system, and faulting it in by small pages can take longer than
// computing it. NumPy gives its arrays the same advice; PyTorch does not.
inline void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  if (start != nullptr && std::align(kHugePageBytes, kHugePageBytes, start, bytes) != nullptr) {
    madvise(start, bytes - bytes % kHugePageBytes, MADV_HUGEPAGE);
  }
#endif
}

// Empty if there is no room.
inline Pages allocate_pages(std::size_t bytes) {
  Pages pages;
  if (bytes > std::numeric_limits<Index>::max() - kHugePageBytes) return pages;
  const std::size_t unit = bytes >= kHugePageBytes ? kHugePageBytes : kCacheLineBytes;
  bytes = round_up(bytes, unit);
  pages.memory.reset(static_cast<std::byte*>(std::aligned_alloc(unit, bytes)));
  if (!pages.memory) return pages;
  pages.bytes = bytes;
  advise_huge_pages(pages.memory.get(), bytes);
  return pages;
}

}  // namespace specconv::host

// The pixels of a data set, which need not fit in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace specconv::io {

// A large block maps a temporary file, so the system keeps only as much of it in memory as fits.
void* allocate_pixels(std::size_t bytes);
void free_pixels(void* memory, std::size_t bytes) noexcept;

template <class T>
struct PixelAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_pixels(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) { free_pixels(memory, count * sizeof(T)); }
  // New pixels are about to be written. Clearing them would write the file twice.
  void construct(T*) {}
  bool operator==(const PixelAllocator&) const = default;
};

using Pixels = std::vector<std::uint8_t, PixelAllocator<std::uint8_t>>;

}  // namespace specconv::io

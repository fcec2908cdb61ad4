// For tables that look things up by their address.
#pragma once

#include <cstdint>

namespace specconv {

// Fibonacci hashing: the top bits are the well mixed ones. No two addresses have the same hash.
inline std::uint64_t hash_of(const void* address) {
  constexpr std::uint64_t kTwoTo64OverGoldenRatio = 0x9e3779b97f4a7c15;
  return reinterpret_cast<std::uintptr_t>(address) * kTwoTo64OverGoldenRatio;
}

}  // namespace specconv

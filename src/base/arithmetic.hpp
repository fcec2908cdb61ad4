// Integer helpers. They are always inlined, so that the linker can never pick a copy compiled
// for a wider instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#define SPECCONV_INLINE [[gnu::always_inline]] inline

namespace specconv {

// A size, or an offset in elements, of something that is in memory.
using Index = std::ptrdiff_t;

inline constexpr Index kCacheLineBytes = 64;

template <class N>
SPECCONV_INLINE constexpr N lesser(N a, N b) {
  return b < a ? b : a;
}

template <class N>
SPECCONV_INLINE constexpr N greater(N a, N b) {
  return a < b ? b : a;
}

template <class N>
SPECCONV_INLINE constexpr N clamped(N value, N low, N high) {
  return lesser(greater(value, low), high);
}

// For a positive divisor; the dividend may be negative.
template <class N>
SPECCONV_INLINE constexpr N ceil_div(N dividend, N divisor) {
  return dividend > 0 ? (dividend - 1) / divisor + 1 : dividend / divisor;
}

template <class N>
SPECCONV_INLINE constexpr N round_up(N value, N multiple) {
  return ceil_div(value, multiple) * multiple;
}

struct Range {
  Index begin = 0;
  Index end = 0;

  SPECCONV_INLINE constexpr Index size() const { return end - begin; }
  SPECCONV_INLINE constexpr bool contains(Index i) const { return begin <= i && i < end; }
};

// One of `parts` consecutive, nearly equal parts of [0, count).
SPECCONV_INLINE constexpr Range share_of(Index count, Index part, Index parts) {
  const Index each = count / parts;
  const Index extra = count % parts;
  const Index begin = part * each + lesser(part, extra);
  return {begin, begin + each + (part < extra ? 1 : 0)};
}

// One of the parts of [0, count), when all but the last have the size `part`.
SPECCONV_INLINE constexpr Range part_at(Index number, Index part, Index count) {
  return {number * part, lesser((number + 1) * part, count)};
}

// The first cache line at or after `memory`: up to kCacheLineBytes - 1 further on.
SPECCONV_INLINE std::byte* align_to_line(void* memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  return static_cast<std::byte*>(memory) + (0 - address) % kCacheLineBytes;
}

}  // namespace specconv

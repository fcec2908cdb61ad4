// Choosing between values without a branch, for conditions that depend on secret data.
#pragma once

#include <cstdint>
#include <type_traits>

#include "base/arithmetic.hpp"

namespace specconv {

using Mask = std::int32_t;  // all ones, or zero

// Hides what the optimiser knows of a mask, which it would use to bring the branch back.
SPECCONV_INLINE Mask conceal(Mask mask) {
  asm volatile("" : "+r"(mask));
  return mask;
}

SPECCONV_INLINE Mask mask_if(bool condition) { return conceal(-static_cast<Mask>(condition)); }

template <class T>
SPECCONV_INLINE T choose(Mask mask, T chosen, T other) {
  using Integer = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  const auto bits = __builtin_bit_cast(Integer, other);
  return __builtin_bit_cast(T, bits ^ (mask & (bits ^ __builtin_bit_cast(Integer, chosen))));
}

// The greater or the lesser. Either one's NaN stays.
SPECCONV_INLINE double extreme_of(double a, double b, bool takes_greater) {
  const Mask b_wins = mask_if(takes_greater ? b > a : b < a) | mask_if(__builtin_isnan(b) != 0);
  return choose(b_wins, b, a);
}

}  // namespace specconv

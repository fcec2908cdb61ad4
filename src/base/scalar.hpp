// The little scalar mathematics that networks need, without libm.
#pragma once

#include <cstdint>

namespace specconv {

// For x > 0. Newton's method from a halved exponent, whose error of 6% four steps remove.
inline double square_root(double x) {
  constexpr std::uint64_t kHalfOfOne = 0x3FF0000000000000 >> 1;
  auto root = __builtin_bit_cast(double, (__builtin_bit_cast(std::uint64_t, x) >> 1) + kHalfOfOne);
  for (int i = 0; i < 4; ++i) root = 0.5 * (root + x / root);
  return root;
}

inline double power(double base, std::uint64_t exponent) {
  double result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

// For an exponent that a normal double has.
inline double power_of_two(int exponent) {
  return __builtin_bit_cast(double, static_cast<std::uint64_t>(1023 + exponent) << 52);
}

// cos(pi * x) for x from 0 to 1.
inline double cos_pi(double x) {
  const double angle = 3.14159265358979323846 * x;
  double sum = 1;
  for (int n = 30; n > 0; n -= 2) sum = 1 - sum * angle * angle / (n * (n - 1));
  return sum;
}

inline bool is_finite(double x) { return __builtin_isfinite(x) != 0; }

}  // namespace specconv

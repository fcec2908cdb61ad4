// What each operation of typed.hpp does to single elements. They are written so that the compiler
// can make vectors of the loops around them.
#pragma once

#include <limits>

#include "kernels/simd.hpp"
#include "kernels/typed.hpp"

namespace specconv::kernels::SPECCONV_ISA::any_type {

// Returns body(a zero of that type).
template <class Body>
SPECCONV_INLINE auto with_type(sc_element_type type, const Body& body) {
  if (type == SC_ELEMENT_FLOAT32) return body(float{});
  if (type == SC_ELEMENT_FLOAT64) return body(double{});
  if (type == SC_ELEMENT_INT64) return body(std::int64_t{});
  if (type == SC_ELEMENT_INT32) return body(std::int32_t{});
  return type == SC_ELEMENT_INT8 ? body(std::int8_t{}) : body(std::uint8_t{});
}

// The same with an unsigned type of equal size, for code that only moves elements.
template <class Body>
SPECCONV_INLINE void with_bits(sc_element_type type, const Body& body) {
  const Index bytes = element_bytes(type);
  if (bytes == 8) return body(std::uint64_t{});
  if (bytes == 4) return body(std::uint32_t{});
  return bytes == 2 ? body(std::uint16_t{}) : body(std::uint8_t{});
}

// Calls body(the operation as a std::integral_constant), if it is among the first kCount.
template <int kCount, class Body>
SPECCONV_INLINE void with_operation(Exact operation, const Body& body) {
  static_for<kCount>([&](auto number) {
    constexpr auto kOperation = static_cast<Exact>(number());
    if (operation == kOperation) body(std::integral_constant<Exact, kOperation>{});
  });
}
inline constexpr int kJoins = static_cast<int>(Exact::kSub);

template <class T>
inline constexpr bool kIsReal = std::is_floating_point_v<T>;

template <class T>
SPECCONV_INLINE bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// In a type whose arithmetic wraps around.
template <class T>
SPECCONV_INLINE auto wrapping(T x) {
  if constexpr (kIsReal<T>)
    return x;
  else
    return static_cast<std::make_unsigned_t<T>>(x);
}

// Beyond the range of int32 or int64, a real number gives the nearest within it. Narrower types
// then wrap around.
template <class To, class From>
SPECCONV_INLINE To cast(From x) {
  if constexpr (kIsReal<From> && !kIsReal<To> && !std::is_same_v<To, bool>) {
    using Whole = std::conditional_t<sizeof(To) == 8, std::int64_t, std::int32_t>;
    constexpr auto kLeast = static_cast<From>(std::numeric_limits<Whole>::min());
    constexpr From kMost = -kLeast * (1 - std::numeric_limits<From>::epsilon() / 2);
    x = x > kLeast ? x : kLeast;
    return static_cast<To>(static_cast<Whole>(x < kMost ? x : kMost));
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

template <class T>
SPECCONV_INLINE T raise(T base, T exponent) {
  const auto whole = cast<std::int64_t>(exponent);
  if (whole < 0 && base != T(1) && base != T(-1)) return 0;
  T result = 1;
  for (auto rest = static_cast<std::uint64_t>(whole); rest != 0; rest /= 2) {
    if (rest % 2 == 1) result = static_cast<T>(wrapping(result) * wrapping(base));
    base = static_cast<T>(wrapping(base) * wrapping(base));
  }
  return result;
}

template <Exact kOperation, class T>
SPECCONV_INLINE T divide(T a, T b) {
  if constexpr (kIsReal<T>) {
    return a / b;
  } else {
    // The least number over -1 would trap. Vectors divide only real numbers, which is exact for
    // 32 bits.
    using Divided = std::conditional_t<sizeof(T) < 8 && (kVectorBytes > 0), double, T>;
    const bool multiplies = b == 0 || (std::is_signed_v<T> && b == T(-1));
    const auto ratio =
        static_cast<T>(static_cast<Divided>(a) / static_cast<Divided>(multiplies ? T{1} : b));
    const T quotient = multiplies ? static_cast<T>(wrapping(a) * wrapping(b)) : ratio;
    if (kOperation == Exact::kDiv) return quotient;
    const T rest = multiplies ? T{} : static_cast<T>(a - quotient * b);
    const bool has_wrong_sign = kOperation == Exact::kMod && rest != 0 && (rest > 0) != (b > 0);
    return has_wrong_sign ? static_cast<T>(rest + b) : rest;
  }
}

template <Exact kOperation, class T>
SPECCONV_INLINE auto operate(T a, [[maybe_unused]] T b) {
  using enum Exact;
  if constexpr (kOperation == kAdd) return static_cast<T>(wrapping(a) + wrapping(b));
  if constexpr (kOperation == kSub) return static_cast<T>(wrapping(a) - wrapping(b));
  if constexpr (kOperation == kMul) return static_cast<T>(wrapping(a) * wrapping(b));
  if constexpr (kOperation == kMax) return a > b || is_nan(a) ? a : b;
  if constexpr (kOperation == kMin) return a < b || is_nan(a) ? a : b;
  if constexpr (kOperation == kPow) return raise(a, b);
  if constexpr (kOperation == kDiv || kOperation == kMod || kOperation == kFmod)
    return divide<kOperation>(a, b);
  if constexpr (kOperation == kFloor) {
    const auto cut = static_cast<T>(cast<std::int64_t>(a));
    const auto size = static_cast<double>(a);
    return size > -0x1p52 && size < 0x1p52 ? static_cast<T>(cut > a ? cut - 1 : cut) : a;
  }
  if constexpr (kOperation == kEqual) return a == b;
  if constexpr (kOperation == kUnequal) return a != b;
  if constexpr (kOperation == kLess) return a < b;
  if constexpr (kOperation == kLessOrEqual) return a <= b;
}

}  // namespace specconv::kernels::SPECCONV_ISA::any_type

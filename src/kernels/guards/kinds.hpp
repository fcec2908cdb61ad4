// Telling the kinds of value apart, a vector at a time.
#pragma once

#include "kernels/guards.hpp"
#include "kernels/simd.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
inline constexpr T kInfinity = static_cast<T>(__builtin_inf());
template <class T>
inline constexpr T kNotANumber = static_cast<T>(__builtin_nan(""));

template <class T>
SPECCONV_INLINE Vec<T> only(Bits<T> lanes, Vec<T> values) {
  return from_bits<T>(to_bits<T>(values) & lanes);
}

template <class T>
SPECCONV_INLINE Vec<T> higher(Vec<T> a, Vec<T> b) {
  return a > b ? a : b;
}

// The lanes in which a comparison is true.
template <class T>
SPECCONV_INLINE LaneMask mask_of(Bits<T> lanes) {
#if defined(__AVX512F__)
  const auto bits = __builtin_bit_cast(__m512i, lanes);
  return sizeof(T) == 4 ? _mm512_movepi32_mask(bits) : _mm512_movepi64_mask(bits);
#elif defined(__AVX2__)
  return static_cast<LaneMask>(sizeof(T) == 4
                                   ? _mm256_movemask_ps(__builtin_bit_cast(__m256, lanes))
                                   : _mm256_movemask_pd(__builtin_bit_cast(__m256d, lanes)));
#else
  return static_cast<LaneMask>(nonzero_lanes<T>(from_bits<T>(lanes)));
#endif
}

// Past half of kWholeLimit, a sum has no room for a fraction.
template <class T>
SPECCONV_INLINE Vec<T> rounded_magnitude(Vec<T> magnitude) {
  constexpr T kShift = kWholeLimit<T> / 2;
  return magnitude < kShift ? (magnitude + kShift) - kShift : magnitude;
}

template <class T>
SPECCONV_INLINE Vec<T> floor_of_magnitude(Vec<T> magnitude) {
  const Vec<T> nearest = rounded_magnitude<T>(magnitude);
  return nearest > magnitude ? nearest - 1 : nearest;
}

template <class T>
SPECCONV_INLINE Vec<T> rounded(Vec<T> values) {
  const Vec<T> magnitude = rounded_magnitude<T>(absolute<T>(values));
  return values < 0 ? 0 - magnitude : magnitude;
}

template <class T>
SPECCONV_INLINE Bits<T> is_whole(Vec<T> values) {
  const Vec<T> magnitude = absolute<T>(values);
  return (rounded_magnitude<T>(magnitude) == magnitude) & (magnitude < kWholeLimit<T>);
}

template <class T>
SPECCONV_INLINE Bits<T> is_any_of(Kinds kinds, Vec<T> values, T limit = 0) {
  const Vec<T> magnitude = absolute<T>(values);
  Bits<T> found{};
  if ((kinds & kind::kZero) != 0) found |= values == 0;
  if ((kinds & kind::kNegative) != 0) found |= values < 0;
  if ((kinds & kind::kPositive) != 0) found |= values > 0;
  if ((kinds & kind::kFractional) != 0) found |= ~is_whole<T>(values);
  if ((kinds & kind::kNan) != 0) found |= ~(magnitude <= kInfinity<T>);
  if ((kinds & kind::kMinusInf) != 0) found |= values == -kInfinity<T>;
  if ((kinds & kind::kPlusInf) != 0) found |= values == kInfinity<T>;
  if ((kinds & kind::kHuge) != 0) found |= (magnitude > limit) & (magnitude < kInfinity<T>);
  return found;
}

// Collects which of kKinds occur.
template <class T, Kinds... kKinds>
struct KindsSeen {
  Bits<T> lanes[sizeof...(kKinds)] = {};

  SPECCONV_INLINE void add(Vec<T> values, T limit = 0) {
    Bits<T>* next = lanes;
    ((*next++ |= is_any_of<T>(kKinds, values, limit)), ...);
  }

  SPECCONV_INLINE Kinds kinds() const {
    const Bits<T>* next = lanes;
    Kinds found = 0;
    ((found |= mask_of<T>(*next++) != 0 ? kKinds : 0), ...);
    return found;
  }
};

// Replaces vector i by change(its values, i).
template <class T, class Change>
SPECCONV_INLINE void change_each(Vectors<T> vectors, const Change& change) {
  for (Index i = 0; i < vectors.count; ++i) {
    T* at = vectors.data + i * vectors.stride;
    store(at, Vec<T>(change(load(at), i)));
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA

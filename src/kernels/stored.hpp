// Stored<S> reads and writes elements of type S as vectors of the type that computes with them.
#pragma once

#include "kernels/precision.hpp"
#include "kernels/simd.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class S>
struct Stored {
  SPECCONV_INLINE static Vec<S> get(const S* from) { return load(from); }
  SPECCONV_INLINE static void put(S* to, Vec<S> vector) { store(to, vector); }
  SPECCONV_INLINE static Vec<S> get(const S* from, unsigned bits) { return load_lanes(from, bits); }
  SPECCONV_INLINE static void put(S* to, Vec<S> vector, unsigned bits) {
    store_lanes(to, vector, bits);
  }
  SPECCONV_INLINE static S get_one(const S* from) { return *from; }
  SPECCONV_INLINE static void put_one(S* to, S value) { *to = value; }
};

using Halves [[gnu::vector_size(2 * kLanes<float>)]] = std::uint16_t;
using Words [[gnu::vector_size(4 * kLanes<float>)]] = unsigned;

SPECCONV_INLINE Words words_of(Vec<float> vector) { return __builtin_bit_cast(Words, vector); }
SPECCONV_INLINE Vec<float> floats_of(Words words) { return __builtin_bit_cast(Vec<float>, words); }

SPECCONV_INLINE Words choose_words(Bits<float> mask, Words chosen, Words other) {
  const auto bits = __builtin_bit_cast(Words, mask);
  return (bits & chosen) | (~bits & other);
}

SPECCONV_INLINE Words extended(Halves halves) {
#if defined(__AVX512F__)
  const auto given = __builtin_bit_cast(__m256i, halves);
  return __builtin_bit_cast(Words, _mm512_maskz_cvtepu16_epi32(0xFFFF, given));
#elif defined(__AVX2__)
  return __builtin_bit_cast(Words, _mm256_cvtepu16_epi32(__builtin_bit_cast(__m128i, halves)));
#else
  return __builtin_convertvector(halves, Words);
#endif
}

template <class S>
Vec<float> widened(Halves halves);
template <class S>
Halves rounded(Vec<float> vector);

template <>
SPECCONV_INLINE Vec<float> widened<Bfloat16>(Halves halves) {
  return floats_of(extended(halves) << 16);
}

template <>
SPECCONV_INLINE Halves rounded<Bfloat16>(Vec<float> vector) {
#if defined(__AVX512BF16__)
  return __builtin_bit_cast(Halves, _mm512_cvtneps_pbh(vector));
#else
  constexpr unsigned kQuiet = 0x400000;
  const Words bits = words_of(vector);
  const Words nearest = bits + 0x7FFF + (bits >> 16 & 1);
  const Bits<float> is_nan = (to_bits<float>(vector) & 0x7FFFFFFF) > 0x7F800000;
  return __builtin_convertvector(choose_words(is_nan, bits | kQuiet, nearest) >> 16, Halves);
#endif
}

// Float16's exponent counts from 112 above float32's, and its subnormal numbers lie below 2^-14.
template <>
SPECCONV_INLINE Vec<float> widened<Float16>(Halves halves) {
  const Words bits = extended(halves), size = bits & 0x7FFF;
  const Words normal = (size << 13) + (112 << 23);
  const Words small = words_of(floats_of(normal + (1 << 23)) - 0x1p-14F);
  const Words finite = choose_words(size < 0x400, small, normal);
  return floats_of(choose_words(size >= 0x7C00, normal | 0x7F800000, finite) | (bits & 0x8000)
                                                                                   << 16);
}

template <>
SPECCONV_INLINE Halves rounded<Float16>(Vec<float> vector) {
#if defined(__AVX512F__)
  constexpr int kToNearest = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
  return __builtin_bit_cast(Halves, _mm512_maskz_cvtps_ph(0xFFFF, vector, kToNearest));
#else
  const Words bits = words_of(vector), size = bits & 0x7FFFFFFF;
  const Words normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  const Words small = words_of(floats_of(size) + 0.5F) - words_of(splat(0.5F));
  const Words finite = choose_words(size < (113 << 23), small, normal);
  const Words beyond = choose_words(size > 0x7F800000, Words{} + 0x7E00, Words{} + 0x7C00);
  return __builtin_convertvector(
      choose_words(size >= (143 << 23), beyond, finite) | (bits >> 16 & 0x8000), Halves);
#endif
}

template <class S>
requires(sizeof(S) == 2) struct Stored<S> {
  SPECCONV_INLINE static Vec<float> get(const S* from) {
    Halves halves;
    __builtin_memcpy(&halves, from, sizeof halves);
    return widened<S>(halves);
  }

  SPECCONV_INLINE static void put(S* to, Vec<float> vector) {
    const Halves halves = rounded<S>(vector);
    __builtin_memcpy(to, &halves, sizeof halves);
  }

  SPECCONV_INLINE static Vec<float> get(const S* from, unsigned bits) {
#if defined(__AVX512F__)
    return widened<S>(__builtin_bit_cast(Halves, _mm256_maskz_loadu_epi16(bits, from)));
#else
    Halves halves{};
    for (; bits != 0; bits &= bits - 1)
      halves[__builtin_ctz(bits)] = from[__builtin_ctz(bits)].bits;
    return widened<S>(halves);
#endif
  }

  SPECCONV_INLINE static void put(S* to, Vec<float> vector, unsigned bits) {
    const Halves halves = rounded<S>(vector);
#if defined(__AVX512F__)
    _mm256_mask_storeu_epi16(to, bits, __builtin_bit_cast(__m256i, halves));
#else
    for (; bits != 0; bits &= bits - 1) to[__builtin_ctz(bits)].bits = halves[__builtin_ctz(bits)];
#endif
  }

  SPECCONV_INLINE static float get_one(const S* from) { return widened<S>(Halves{from->bits})[0]; }
  SPECCONV_INLINE static void put_one(S* to, float value) {
    to->bits = rounded<S>(splat(value))[0];
  }
};

}  // namespace specconv::kernels::SPECCONV_ISA

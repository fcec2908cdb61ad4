// Bytes on their way into and out of vectors. A `count` is of the lanes that are in use.
#pragma once

#include "kernels/int8.hpp"
#include "kernels/stored.hpp"

namespace specconv::kernels::SPECCONV_ISA::int8 {

using Byte = std::uint8_t;
using Floats = Vec<float>;
inline constexpr Index kWidth = kLanes<float>;

// A byte for each lane of a vector of floats, of int16, and of bytes.
using NarrowBytes [[gnu::vector_size(kWidth)]] = Byte;
using HalfBytes [[gnu::vector_size(2 * kWidth)]] = Byte;
using Bytes [[gnu::vector_size(4 * kWidth)]] = Byte;

// A float of this size has no fraction, and its low bits are those of an integer.
inline constexpr float kRounder = 0x1.8p23F;

// Calls body(first, count), where the count is a constant for all but the last.
template <Index kCount = kWidth, class Body>
SPECCONV_INLINE void for_lanes(Index size, const Body& body) {
  Index i = 0;
  for (; i + kCount <= size; i += kCount) body(i, kCount);
  if (kCount > 1 && i < size) body(i, size - i);
}

template <class Vector, class T>
[[gnu::noinline]] Vector gather(const T* from, Index stride, Index count) {
  Vector vector{};
  for (Index i = 0; i < count; ++i) vector[i] = from[i * stride];
  return vector;
}

template <class Vector, class T>
[[gnu::noinline]] void scatter(T* to, Index stride, Index count, Vector vector) {
  for (Index i = 0; i < count; ++i) to[i * stride] = vector[i];
}

// For a count from 1 to 64.
SPECCONV_INLINE std::uint64_t first_bits(Index count) { return ~std::uint64_t{} >> (64 - count); }

template <class Vector, class T>
SPECCONV_INLINE Vector read(const T* from, Index stride, Index count) {
  Vector vector{};
  if (stride == 1 && count * sizeof(T) == sizeof vector) [[likely]] {
    __builtin_memcpy(&vector, from, sizeof vector);
    return vector;
  }
  if (stride == 0) return *from - vector;
#if defined(__AVX512F__)
  if (stride == 1) {
    const std::uint64_t mask = first_bits(count * Index{sizeof(T)});
    if constexpr (sizeof vector == 16) {
      return __builtin_bit_cast(Vector, _mm_maskz_loadu_epi8(mask, from));
    } else if constexpr (sizeof vector == 32) {
      return __builtin_bit_cast(Vector, _mm256_maskz_loadu_epi8(mask, from));
    } else {
      return __builtin_bit_cast(Vector, _mm512_maskz_loadu_epi8(mask, from));
    }
  }
#endif
  return gather<Vector>(from, stride, count);
}

template <class Vector, class T>
SPECCONV_INLINE void write(T* to, Index stride, Index count, Vector vector) {
  if (stride == 1 && count * sizeof(T) == sizeof vector) [[likely]] {
    __builtin_memcpy(to, &vector, sizeof vector);
    return;
  }
#if defined(__AVX512F__)
  if (stride == 1) {
    const std::uint64_t mask = first_bits(count * Index{sizeof(T)});
    if constexpr (sizeof vector == 16) {
      return _mm_mask_storeu_epi8(to, mask, __builtin_bit_cast(__m128i, vector));
    } else {
      return _mm512_mask_storeu_epi8(to, mask, __builtin_bit_cast(__m512i, vector));
    }
  }
#endif
  scatter(to, stride, count, vector);
}

// GCC 12 converts these a lane at a time, or by halves.
SPECCONV_INLINE Words widen(NarrowBytes bytes) {
#if defined(__AVX512F__)
  const auto given = __builtin_bit_cast(__m128i, bytes);
  return __builtin_bit_cast(Words, _mm512_maskz_cvtepu8_epi32(0xFFFF, given));
#elif defined(__AVX2__)
  const __m128i given = _mm_cvtsi64_si128(__builtin_bit_cast(long long, bytes));
  return __builtin_bit_cast(Words, _mm256_cvtepu8_epi32(given));
#elif defined(__x86_64__)
  const __m128i given = _mm_cvtsi32_si128(__builtin_bit_cast(int, bytes)), zero{};
  return __builtin_bit_cast(Words, _mm_unpacklo_epi16(_mm_unpacklo_epi8(given, zero), zero));
#else
  return __builtin_convertvector(bytes, Words);
#endif
}

SPECCONV_INLINE NarrowBytes low_bytes(Words words) {
#if defined(__AVX512F__)
  const auto given = __builtin_bit_cast(__m512i, words);
  return __builtin_bit_cast(NarrowBytes, _mm512_maskz_cvtepi32_epi8(0xFFFF, given));
#elif defined(__AVX2__)
  const auto given = __builtin_bit_cast(__m256i, words & 0xFF);
  const __m128i half =
      _mm_packs_epi32(_mm256_castsi256_si128(given), _mm256_extracti128_si256(given, 1));
  return __builtin_bit_cast(NarrowBytes, _mm_cvtsi128_si64(_mm_packus_epi16(half, half)));
#elif defined(__x86_64__)
  const auto given = __builtin_bit_cast(__m128i, words & 0xFF);
  const __m128i half = _mm_packs_epi32(given, given);
  return __builtin_bit_cast(NarrowBytes, _mm_cvtsi128_si32(_mm_packus_epi16(half, half)));
#else
  return __builtin_convertvector(words, NarrowBytes);
#endif
}

// Some columns of a row of a matrix.
struct Lanes {
  Index row, column, count;

  SPECCONV_INLINE Floats floats(const Matrix<const float>& from) const {
    return read<Floats>(from.at(row, column), from.column_stride, count);
  }
  SPECCONV_INLINE Words bytes(const Matrix<const Byte>& from) const {
    return widen(read<NarrowBytes>(from.at(row, column), from.column_stride, count));
  }
  // Each byte, as an unsigned one, plus kRounder.
  SPECCONV_INLINE Floats raised(const Matrix<const Byte>& from, int flip) const {
    return floats_of(bytes(from) ^ (__builtin_bit_cast(unsigned, kRounder) | flip));
  }
  template <class T, class Vector>
  SPECCONV_INLINE void put(const Matrix<T>& to, Vector vector) const {
    write(to.at(row, column), to.column_stride, count, vector);
  }
};

template <Index kCount = kWidth, class Body>
SPECCONV_INLINE void for_lanes(Extent extent, const Body& body) {
  for (Index row = 0; row < extent.rows; ++row) {
    for_lanes<kCount>(extent.columns, [&](Index column, Index count) SPECCONV_INLINE_LAMBDA {
      body(Lanes{row, column, count});
    });
  }
}

// NaN gives the lower bound.
SPECCONV_INLINE Floats within(Floats x, Floats low, Floats high) {
  x = x > low ? x : low;
  return x < high ? x : high;
}

// The last steps of a Rounding, after the division.
struct Rounder {
  Floats low, high;
  Words zero;

  SPECCONV_INLINE explicit Rounder(const Rounding& r)
      : low(splat(r.low)), high(splat(r.high)), zero(splat(static_cast<unsigned>(r.zero))) {}

  SPECCONV_INLINE NarrowBytes operator()(Floats steps) const {
    return low_bytes(words_of(within(steps, low, high) + kRounder) + zero);
  }
};

}  // namespace specconv::kernels::SPECCONV_ISA::int8

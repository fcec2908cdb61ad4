// Vectors of pairs. Without the instruction, a model of it lets any machine test the same layouts.
#pragma once

#include "kernels/narrow.hpp"
#include "kernels/stored.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// The model is never timed, so it has small blocks, which compile quickly.
#if defined(__AVX512BF16__)
inline constexpr bool kModelsPairs = false;
#else
inline constexpr bool kModelsPairs = true;
#endif

// sum + a's first * b's first + a's second * b's second, in each lane.
SPECCONV_INLINE Vec<float> add_pair_products(Vec<float> sum, Vec<float> a, Vec<float> b) {
#if defined(__AVX512BF16__)
  return _mm512_dpbf16_ps(sum, __builtin_bit_cast(__m512bh, a), __builtin_bit_cast(__m512bh, b));
#else
  sum += floats_of(words_of(a) & 0xFFFF0000) * floats_of(words_of(b) & 0xFFFF0000);
  return sum + floats_of(words_of(a) << 16) * floats_of(words_of(b) << 16);
#endif
}

// Pairs numbers that bfloat16 holds exactly, and so need no rounding.
SPECCONV_INLINE Vec<float> paired_exactly(Vec<float> first, Vec<float> second) {
  return floats_of(words_of(first) >> 16 | words_of(second));
}

SPECCONV_INLINE Vec<float> paired(Vec<float> first, Vec<float> second) {
#if defined(__AVX512BF16__)
  const auto lanes = __builtin_bit_cast(Words, lane_numbers<float>());
  const Words from = lanes | (lanes + kLanes<float>) << 16;
  const auto both = __builtin_bit_cast(__m512i, _mm512_cvtne2ps_pbh(second, first));
  return __builtin_bit_cast(Vec<float>,
                            _mm512_permutexvar_epi16(__builtin_bit_cast(__m512i, from), both));
#else
  return floats_of(extended(rounded<Bfloat16>(first)) | extended(rounded<Bfloat16>(second)) << 16);
#endif
}

}  // namespace specconv::kernels::SPECCONV_ISA

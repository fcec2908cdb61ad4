// Whole vectors of bytes, where AVX-512 has the masks and the permutations that they need.
#pragma once

#include "kernels/int8/lanes.hpp"

namespace specconv::kernels::SPECCONV_ISA::int8 {

#if defined(__AVX512F__)
// A Rounder for four vectors at once, in fewer instructions.
class WideRounder {
 public:
  SPECCONV_INLINE WideRounder(const Rounding& r, int flip)
      : high_(splat(r.high)),
        zero_(_mm512_set1_epi16(static_cast<short>(r.zero + flip))),
        flip_(Bytes{} + static_cast<Byte>(flip)),
        least_(Bytes{} +
               static_cast<Byte>(__builtin_bit_cast(unsigned, r.low + kRounder) + r.zero + flip)) {}

  // Takes steps(0) to steps(kCount - 1). The bytes after theirs mean nothing.
  template <int kCount, class Steps>
  SPECCONV_INLINE Bytes of(const Steps& steps) const {
    __m512i whole[kCount];
    SPECCONV_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const Floats x = steps(i);
      // NaN, and what is too low for int32, become its least number.
      whole[i] = _mm512_maskz_cvtps_epi32(0xFFFF, high_ < x ? high_ : x);
    }
    const auto half = [&](int i) SPECCONV_INLINE_LAMBDA {
      return _mm512_adds_epi16(_mm512_packs_epi32(whole[i % kCount], whole[(i + 1) % kCount]),
                               zero_);
    };
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const auto bytes = __builtin_bit_cast(
        Bytes,
        _mm512_maskz_permutexvar_epi32(0xFFFF, order, _mm512_packus_epi16(half(0), half(2))));
    return (bytes > least_ ? bytes : least_) ^ flip_;
  }

 private:
  Floats high_;
  __m512i zero_;
  Bytes flip_, least_;
};

// A table of 256 bytes. Permutations of bytes would need VBMI, so each entry comes with a
// neighbour.
class WideTable {
 public:
  SPECCONV_INLINE explicit WideTable(const Byte* entries) {
    SPECCONV_UNROLL
    for (int i = 0; i < 4; ++i) parts_[i] = _mm512_loadu_si512(entries + i * sizeof(Bytes));
  }

  SPECCONV_INLINE Bytes operator()(Bytes indices) const {
    const auto even = __builtin_bit_cast(__m512i, indices);
    const __m512i of_odd = _mm512_slli_epi16(in_low_bytes(_mm512_srli_epi16(even, 8)), 8);
    return __builtin_bit_cast(
        Bytes, _mm512_mask_blend_epi8(0x5555555555555555, of_odd, in_low_bytes(even)));
  }

 private:
  SPECCONV_INLINE __m512i in_low_bytes(__m512i indices) const {
    const auto has = [&](short bit) SPECCONV_INLINE_LAMBDA {
      return _mm512_test_epi16_mask(indices, _mm512_set1_epi16(bit));
    };
    const __m512i halved = _mm512_srli_epi16(indices, 1);
    const __m512i both =
        _mm512_mask_blend_epi16(has(0x80), _mm512_permutex2var_epi16(parts_[0], halved, parts_[1]),
                                _mm512_permutex2var_epi16(parts_[2], halved, parts_[3]));
    return _mm512_mask_srli_epi16(both, has(1), both, 8);
  }

  __m512i parts_[4];
};
#endif

}  // namespace specconv::kernels::SPECCONV_ISA::int8

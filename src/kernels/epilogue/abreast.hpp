// Several vectors that take each step of a long formula together. One alone would mostly wait for
// its last step, since the processor does not look far enough ahead to find the next vector.
#pragma once

#include "kernels/simd.hpp"

namespace specconv::kernels::SPECCONV_ISA {

inline constexpr int kMostAbreast = kLanes<float> > 1 ? 4 : 1;

template <class T, int kCount>
struct Abreast {
  Vec<T> vectors[kCount];

  // Holds step(0), step(1) and so on, computed in that order.
  template <class Step>
  SPECCONV_INLINE static Abreast of(const Step& step) {
    Abreast result;
    SPECCONV_UNROLL
    for (int i = 0; i < kCount; ++i) result.vectors[i] = in_register<T>(step(i));
    return result;
  }

  SPECCONV_INLINE Vec<T> operator[](int i) const { return vectors[i]; }

  // The coefficients run from the highest power down.
  template <int kTerms>
  SPECCONV_INLINE Abreast polynomial(const T (&coefficients)[kTerms]) const {
    Abreast sum = of([&](int) SPECCONV_INLINE_LAMBDA { return splat(coefficients[0]); });
    SPECCONV_UNROLL
    for (int term = 1; term < kTerms; ++term) {
      sum = of([&](int i)
                   SPECCONV_INLINE_LAMBDA { return sum[i] * vectors[i] + coefficients[term]; });
    }
    return sum;
  }
};

// 2 to the power of x * factor, plus `addend`, to two units in the last place. The exponent must
// be from -56 to 58.4, and from 57.5 on gives infinity.
template <int kCount>
SPECCONV_INLINE Abreast<float, kCount> two_to_the(const Abreast<float, kCount>& x, float factor,
                                                  float addend) {
  using All = Abreast<float, kCount>;
  // The whole part is raised by 70, so that it overflows early, and the series makes up for that.
  constexpr float kRounder = (3 << 22) + 127 + 70, kLowered = 0x1p-70F;
  constexpr float kSeries[] = {0.00132647272F * kLowered, 0.00967151281F * kLowered,
                               0.0555073374F * kLowered,  0.240222421F * kLowered,
                               0.693146978F * kLowered,   kLowered};
  const All rounded =
      All::of([&](int i) SPECCONV_INLINE_LAMBDA { return x[i] * factor + kRounder; });
  const All fraction = All::of(
      [&](int i) SPECCONV_INLINE_LAMBDA { return x[i] * factor + (kRounder - rounded[i]); });
  const All series = fraction.polynomial(kSeries);
  return All::of([&](int i) SPECCONV_INLINE_LAMBDA {
    return series[i] * from_bits<float>((to_bits<float>(rounded[i]) & 0xFF) << 23) + addend;
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA

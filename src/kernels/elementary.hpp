// exp, log, tanh and erfc, to within a few units in the last place, over the ranges that networks
// need.
#pragma once

#include "kernels/vectors.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
inline constexpr int kFractionBits = sizeof(T) == 4 ? 23 : 52;

inline constexpr double kLn2 = 0.693147180559945309417;

// Below this, exp gives zero: products of smaller probabilities would be subnormal, and slow.
template <class T>
inline constexpr T kLeastExponent = sizeof(T) == 4 ? -40 : -300;

constexpr double inverse_factorial(int n) {
  double product = 1;
  for (int i = 2; i <= n; ++i) product *= i;
  return 1 / product;
}

// exp(x) = power * (1 + rest)
template <class T>
struct Exponential {
  Vec<T> power, rest;
};

template <class T>
SPECCONV_INLINE Exponential<T> exp_parts(Vec<T> x) {
  x = blend<T>(x < kLeastExponent<T>, splat(kLeastExponent<T>), x);
  // Adding this leaves the nearest integer, plus the exponent's bias, in the lowest bits.
  constexpr T kRounder = T(3LL << (kFractionBits<T> - 1)) + (sizeof(T) == 4 ? 127 : 1023);
  const Vec<T> rounded = x * T(1 / kLn2) + kRounder;
  const Vec<T> twos = rounded - kRounder;
  // ln 2 in two parts, the first so short that its product is exact.
  const Vec<T> r = x - twos * T(0.693359375) + twos * T(2.1219444005469058277e-4);
  constexpr int kDegree = sizeof(T) == 4 ? 7 : 13;
  Vec<T> series{};
  static_for<kDegree - 1>([&](auto i) SPECCONV_INLINE_LAMBDA {
    constexpr auto kCoefficient = static_cast<T>(inverse_factorial(kDegree - i));
    series = series * r + kCoefficient;
  });
  const Bits<T> exponent = to_bits<T>(rounded) & (sizeof(T) == 4 ? 0xFF : 0x7FF);
  return {from_bits<T>(exponent << kFractionBits<T>), series * r * r + r};
}

// For x <= 0.
template <class T>
SPECCONV_INLINE Vec<T> exponential(Vec<T> x) {
  const auto [power, rest] = exp_parts<T>(x);
  return blend<T>(x < kLeastExponent<T>, Vec<T>{}, power * rest + power);
}

template <class T>
SPECCONV_INLINE Vec<T> hyperbolic_tangent(Vec<T> x) {
  const auto [power, rest] = exp_parts<T>(T(-2) * absolute<T>(x));
  const Vec<T> less_one = power * rest + (power - 1);  // no cancellation near zero
  const Bits<T> sign = to_bits<T>(x) & to_bits<T>(splat(T(-0.0)));
  return from_bits<T>(to_bits<T>(absolute<T>(less_one / (less_one + 2))) | sign);
}

// erfc(x) * exp(x^2) for x from 0 to 6.5, as a polynomial in (x - 3) / (x + 3), highest power
// first.
inline constexpr float kShortErfcSeries[] = {-0.000365664908F, 0.00103068025F, 0.00434453785F,
                                             -0.0244600805F,   0.0716397245F,  -0.150111672F,
                                             0.245605522F,     -0.32623365F,   0.179001136F};
inline constexpr double kLongErfcSeries[] = {
    -9.456429317326932e-09, -9.937223622304888e-08, -3.702535940972475e-07, -3.5335157652932166e-07,
    1.2716943511476099e-06, 2.1538141922291045e-06, -7.967928080135683e-06, -1.2864501600625086e-05,
    6.405359222464333e-05,  4.5255207845431336e-05, -0.0005970616419143736, 0.0007077464856063418,
    0.0042691363181320465,  -0.02439249932177969,   0.0716658371983019,     -0.1501159365007034,
    0.24560380171232807,    -0.3262335600430377,    0.17900115118138996};

// For x >= 0, or NaN. Past the series' range it gives 0.
template <class T>
SPECCONV_INLINE Vec<T> complementary_erf(Vec<T> x) {
  const Vec<T> t = (x - 3) / (x + 3);
  Vec<T> series{};
  if constexpr (sizeof(T) == 4) {
    for (const T coefficient : kShortErfcSeries) series = series * t + coefficient;
  } else {
    for (const T coefficient : kLongErfcSeries) series = series * t + coefficient;
  }
  return blend<T>(x > T(6.5), Vec<T>{}, series * exponential<T>(-x * x));
}

// The chance that a standard normal number is below x.
template <class T>
SPECCONV_INLINE Vec<T> normal_distribution(Vec<T> x) {
  const Vec<T> tail = T(0.5) * complementary_erf<T>(absolute<T>(x) * T(0.70710678118654752));
  return blend<T>(x < 0, tail, 1 - tail);
}

// Its result is 0 below kLeastExponent.
template <class T>
SPECCONV_INLINE Vec<T> sigmoid(Vec<T> x) {
  const Vec<T> small = exponential<T>(-absolute<T>(x));
  return blend<T>(x < 0, small, splat(T(1))) / (1 + small);
}

// For x >= 1, or NaN.
template <class T>
SPECCONV_INLINE Vec<T> logarithm(Vec<T> x) {
  // x = 2^twos * m, with m within a factor of sqrt(2) of 1.
  const Bits<T> twos = (to_bits<T>(x) - to_bits<T>(splat(T(0.70710678)))) >> kFractionBits<T>;
  const Vec<T> m = from_bits<T>(to_bits<T>(x) - (twos << kFractionBits<T>));
  const Vec<T> s = (m - 1) / (m + 1);
  constexpr int kTerms = sizeof(T) == 4 ? 5 : 11;
  Vec<T> series{};
  static_for<kTerms>([&](auto i) SPECCONV_INLINE_LAMBDA {
    series = series * (s * s) + T(2.0 / (2 * (kTerms - i) - 1));
  });
  return __builtin_convertvector(twos, Vec<T>) * T(kLn2) + series * s + x * 0;
}

}  // namespace specconv::kernels::SPECCONV_ISA

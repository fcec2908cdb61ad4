// The functions of strided.hpp, over the whole range of float32.
#pragma once

#include "kernels/epilogue/activation.hpp"
#include "kernels/strided.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

using Floats = Vec<float>;
using Mask = Bits<float>;

inline constexpr Index kWidth = kLanes<float>;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

SPECCONV_INLINE Floats choose(Mask mask, Floats chosen, Floats other) {
  return layers::blend<float>(mask, chosen, other);
}
SPECCONV_INLINE Mask is_nan(Floats x) { return x != x; }  // NOLINT(misc-redundant-expression)
SPECCONV_INLINE Floats maximum(Floats a, Floats b) { return choose((a > b) | is_nan(a), a, b); }
SPECCONV_INLINE Floats minimum(Floats a, Floats b) { return choose((a < b) | is_nan(a), a, b); }
SPECCONV_INLINE Floats clip_to(Floats x, float low, float high) {
  return clip<float>(x, splat(low), splat(high));
}
SPECCONV_INLINE Floats with_sign_of(Floats magnitude, Floats x) {
  return from_bits<float>(to_bits<float>(magnitude) |
                          (to_bits<float>(x) & to_bits<float>(splat(-0.0F))));
}

SPECCONV_INLINE Floats floor(Floats x) {
  constexpr float kWhole = 1 << 23;  // no float from here on has a fraction
  const Floats size = absolute<float>(x);
  const Floats nearest = with_sign_of(size + kWhole - kWhole, x);
  return choose(size < kWhole, choose(nearest > x, nearest - 1, nearest), x);
}

// The power of two is applied in four parts, each far from overflow and underflow.
SPECCONV_INLINE Floats exp(Floats x) {
  x = clip_to(x, -110, 90);
  const Floats twos = floor(x * static_cast<float>(1 / layers::kLn2 / 4));
  const Floats rest = x - twos * (4 * 0.693359375F) + twos * (4 * 2.1219444005469058277e-4F);
  const auto [power, fraction] = layers::exp_parts<float>(rest);
  const Mask exponent = __builtin_convertvector(choose(is_nan(x), Floats{}, twos), Mask) + 127;
  const Floats part = from_bits<float>(exponent << 23);
  return (power * fraction + power) * part * part * part * part;
}

SPECCONV_INLINE Floats log(Floats x) {
  const Mask is_subnormal = x < std::numeric_limits<float>::min();
  const Floats scaled = absolute<float>(choose(is_subnormal, x * 0x1p24F, x));
  const Floats result =
      layers::logarithm<float>(scaled) -
      choose(is_subnormal, splat(static_cast<float>(24 * layers::kLn2)), Floats{});
  return choose(x > 0, choose(x < kInfinity, result, x),
                choose(x == 0, splat(-kInfinity), splat(kNan)));
}

SPECCONV_INLINE Floats power(Floats base, Floats exponent) {
  const Floats size = absolute<float>(base);
  const Floats magnitude = exp(choose(size == 1, Floats{}, exponent * log(size)));
  const Mask is_whole = floor(exponent) == exponent;
  const Mask is_odd = is_whole & (floor(exponent * 0.5F) * 2 != exponent);
  const Floats result = choose(is_odd, with_sign_of(magnitude, base), magnitude);
  const Mask has_no_root = (base < 0) & (base > -kInfinity) & ~is_whole;
  return choose(exponent == 0, splat(1.0F), choose(has_no_root, splat(kNan), result));
}

// erfc(x) for x >= 0. Its logarithm is x times this polynomial, fitted for the least error in erf.
inline constexpr float kErfcSeries[] = {-2.53495764e-05F, 0.000276859384F, -0.000986217754F,
                                        -0.000526276475F, 0.0195107721F,   -0.102864705F,
                                        -0.63661176F,     -1.12837923F};
inline constexpr float kErfcVanishes = 4;  // from here on, 1 - erfc(x) rounds to 1

SPECCONV_INLINE Floats erf(Floats x) {
  const Abreast<float, 1> size{clip_to(absolute<float>(x), 0, kErfcVanishes)};
  const auto [power, rest] = layers::exp_parts<float>(size.polynomial(kErfcSeries)[0] * size[0]);
  return with_sign_of(absolute<float>(power * rest + (power - 1)), x);
}

template <int kCount>
SPECCONV_INLINE Abreast<float, kCount> gelu(const Abreast<float, kCount>& x) {
  using All = Abreast<float, kCount>;
  const All size = All::of([&](int i) SPECCONV_INLINE_LAMBDA {
    return clip_to(absolute<float>(x[i]) * 0.70710678F, 0, kErfcVanishes);
  });
  const All series = size.polynomial(kErfcSeries);
  const All logarithm = All::of([&](int i) SPECCONV_INLINE_LAMBDA { return series[i] * size[i]; });
  const All erfc = two_to_the(logarithm, static_cast<float>(1 / layers::kLn2), 0);
  return All::of([&](int i) SPECCONV_INLINE_LAMBDA {
    const Floats erf = 1 - choose(size[i] < kErfcVanishes, erfc[i], Floats{});
    return x[i] * (with_sign_of(erf, x[i]) * 0.5F + 0.5F);
  });
}

// log(1 + e^-|x|) is corrected for the rounding of the sum.
SPECCONV_INLINE Floats softplus(Floats x) {
  const Floats small = exp(-absolute<float>(x));
  const Floats sum = 1 + small;
  return clip_to(x, 0, kInfinity) + (layers::logarithm<float>(sum) + (small - (sum - 1)) / sum);
}

template <Binary kKind>
SPECCONV_INLINE Floats combine(Floats a, [[maybe_unused]] Floats b) {
  if constexpr (kKind == Binary::kAdd) return a + b;
  if constexpr (kKind == Binary::kSub) return a - b;
  if constexpr (kKind == Binary::kMul) return a * b;
  if constexpr (kKind == Binary::kDiv) return a / b;
  if constexpr (kKind == Binary::kMax) return maximum(a, b);
  if constexpr (kKind == Binary::kMin) return minimum(a, b);
  if constexpr (kKind == Binary::kPow) return power(a, b);
  if constexpr (kKind == Binary::kPRelu) return choose(a < 0, a * b, a);
  if constexpr (kKind == Binary::kGate) return choose(a <= 0, Floats{}, b);
  return a;
}

template <Unary kKind>
SPECCONV_INLINE Floats evaluate(Floats x, [[maybe_unused]] Function f) {
  if constexpr (kKind == Unary::kClip) return clip_to(x, f.alpha, f.beta);
  if constexpr (kKind == Unary::kLeakyRelu) return choose(x < 0, x * f.alpha, x);
  if constexpr (kKind == Unary::kElu) {
    const auto [power, rest] = layers::exp_parts<float>(-absolute<float>(x));
    return choose(x < 0, (power * rest + (power - 1)) * f.alpha, x);
  }
  if constexpr (kKind == Unary::kSigmoid) {  // down to the least float, as its logarithm may follow
    const Floats small = exp(-absolute<float>(x));
    return choose(x < 0, small, splat(1.0F)) / (1 + small);
  }
  if constexpr (kKind == Unary::kHardSigmoid) return clip_to(x * f.alpha + f.beta, 0, 1);
  if constexpr (kKind == Unary::kHardSwish) return x * (clip_to(x + 3, 0, 6) * (1.0F / 6));
  if constexpr (kKind == Unary::kHardSwishSlope) {
    return choose(x <= -3, Floats{}, choose(x >= 3, splat(1.0F), x * (1.0F / 3) + 0.5F));
  }
  if constexpr (kKind == Unary::kErf) return erf(x);
  if constexpr (kKind == Unary::kTanh) return layers::hyperbolic_tangent<float>(x);
  if constexpr (kKind == Unary::kSoftplus) return softplus(x);
  if constexpr (kKind == Unary::kExp) return exp(x);
  if constexpr (kKind == Unary::kLog) return log(x);
  if constexpr (kKind == Unary::kSqrt) return choose(x < 0, splat(kNan), square_root<float>(x));
  if constexpr (kKind == Unary::kNeg) return -x;
  if constexpr (kKind == Unary::kAbs) return absolute<float>(x);
  if constexpr (kKind == Unary::kFloor) return floor(x);
  if constexpr (kKind == Unary::kCeil) return -floor(-x);
  return x;
}

template <Unary kKind, int kCount>
SPECCONV_INLINE Abreast<float, kCount> evaluate(const Abreast<float, kCount>& x, Function f) {
  if constexpr (kKind == Unary::kSwish) return silu(x);
  if constexpr (kKind == Unary::kGelu) return gelu(x);
  if constexpr (kKind == Unary::kSwishSlope) {
    const auto divisor = sigmoid_divisor(x);
    const auto gate = x.of([&](int i) SPECCONV_INLINE_LAMBDA { return 1 / divisor[i]; });
    return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return gate[i] * (x[i] * (1 - gate[i]) + 1); });
  }
  return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return evaluate<kKind>(x[i], f); });
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

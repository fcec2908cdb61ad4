// The functions of strided.hpp, over the whole range of their type.
#pragma once

#include "kernels/epilogue/activation.hpp"
#include "kernels/products/trigonometry.hpp"
#include "kernels/strided.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// Without vectors one loop serves every stride, which saves a small device's flash.
inline constexpr bool kIsScalar = kVectorBytes == 0;

template <class T>
inline constexpr Index kWidth = kLanes<T>;
// Rows of up to so many elements leave half of a vector empty.
template <class T>
inline constexpr Index kShortRow = greater<Index>(kWidth<T> / 2, 1);
template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

// MapMatrices, with their type.
template <class T>
struct MapOperands {
  Matrix<const T> a, b, c;
  Matrix<T> out;
};

// The type of a vector's lanes.
template <class V>
using Real = std::remove_cvref_t<decltype(V{}[0])>;

template <class V>
SPECCONV_INLINE V choose(Bits<Real<V>> mask, V chosen, V other) {
  return blend<Real<V>>(mask, chosen, other);
}
template <class V>
SPECCONV_INLINE Bits<Real<V>> is_nan(V x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}
// NaN if either is. A mask of ones makes one, and keeps the test of `a` out of a chain through `b`.
template <class V>
SPECCONV_INLINE V maximum(V a, V b) {
  return from_bits<Real<V>>(to_bits<Real<V>>(choose(a > b, a, b)) | is_nan(a));
}
template <class V>
SPECCONV_INLINE V minimum(V a, V b) {
  return from_bits<Real<V>>(to_bits<Real<V>>(choose(a < b, a, b)) | is_nan(a));
}
template <class V>
SPECCONV_INLINE V clip_to(V x, Real<V> low, Real<V> high) {
  return clip<Real<V>>(x, splat(low), splat(high));
}
template <class V, class T = Real<V>>
SPECCONV_INLINE V with_sign_of(V magnitude, V x) {
  return from_bits<T>(to_bits<T>(magnitude) | (to_bits<T>(x) & to_bits<T>(splat(T(-0.0)))));
}

// Ties go to the even number.
template <class V, class T = Real<V>>
SPECCONV_INLINE V round(V x) {
  constexpr T kWhole = T(1LL << kFractionBits<T>);  // from here on, there are no fractions
  const V size = absolute<T>(x);
  return choose(size < kWhole, with_sign_of(size + kWhole - kWhole, x), x);
}

template <class V>
SPECCONV_INLINE V floor(V x) {
  const V nearest = round(x);
  return choose(nearest > x, nearest - 1, nearest);
}

// Within half of ln 2 of zero. There, what the series leaves out is under a tenth of the last bit.
SPECCONV_INLINE Vec<float> exp_near_zero(Vec<float> x) {
  constexpr float kSeries[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                               1.0F / 6,    0.5F,       1,          1};
  return Abreast<float, 1>{x}.polynomial(kSeries)[0];
}

SPECCONV_INLINE Vec<double> exp_near_zero(Vec<double> x) {
  const auto [power, rest] = exp_parts<double>(x);
  return power * rest + power;
}

// Unlike exp_parts(), it goes down to the least subnormal number, and up to infinity.
template <class V, class T = Real<V>>
SPECCONV_INLINE V exp(V x) {
  constexpr T kRounder = T(3LL << (kFractionBits<T> - 1));
  x = sizeof(T) == 4 ? clip_to(x, -110, 90) : clip_to(x, -750, 712);
  const V rounded = x * T(1 / kLn2) + kRounder, twos = rounded - kRounder;
  const V rest = x - twos * T(0.693359375) + twos * T(2.1219444005469058277e-4);
  const V series = exp_near_zero(rest);
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_scalef_ps(0xFFFF, series, twos);
#endif
  // The power of two is applied in halves, each far from overflow and underflow.
  const auto two_to = [](Bits<T> exponent) SPECCONV_INLINE_LAMBDA {
    return from_bits<T>((exponent + (std::numeric_limits<T>::max_exponent - 1))
                        << kFractionBits<T>);
  };
  const Bits<T> whole = to_bits<T>(rounded) - to_bits<T>(splat(kRounder));
  return series * two_to(whole >> 1) * two_to(whole - (whole >> 1));
}

template <class V, class T = Real<V>>
SPECCONV_INLINE V log(V x) {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  const Bits<T> is_subnormal = x < std::numeric_limits<T>::min();
  const V scaled = absolute<T>(choose(is_subnormal, x * T(1LL << kDigits), x));
  const V result = logarithm<T>(scaled) - choose(is_subnormal, splat(T(kDigits * kLn2)), V{});
  return choose(x > 0, choose(x < kInfinity<T>, result, x),
                choose(x == 0, splat(-kInfinity<T>), splat(kNan<T>)));
}

template <class V, class T = Real<V>>
SPECCONV_INLINE V power(V base, V exponent) {
  const V size = absolute<T>(base);
  const V magnitude = exp(choose(size == 1, V{}, exponent * log(size)));
  const Bits<T> is_whole = floor(exponent) == exponent;
  const Bits<T> is_odd = is_whole & (floor(exponent * T(0.5)) * 2 != exponent);
  const V result = choose(is_odd, with_sign_of(magnitude, base), magnitude);
  const Bits<T> has_no_root = (base < 0) & (base > -kInfinity<T>)&~is_whole;
  return choose(exponent == 0, splat(T(1)), choose(has_no_root, splat(kNan<T>), result));
}

// 1 / (2 pi) is their sum. All but the last have 24 bits, so their products with up to 27 are
// exact, and whole turns can be dropped from each. That covers all of float32's range.
inline constexpr double kTurnsInRadian[] = {0x1.45f306p-3,  0x1.b9391p-28,  0x1.529fcp-54,
                                            0x1.3abe88p-77, 0x1.ea69bap-99, 0x1.81b6c52b32788p-123};

// The phase is in turns. Past float32's range, the result is NaN.
template <class V, class T = Real<V>>
SPECCONV_INLINE V sine(V x, double phase) {
  using Wide [[gnu::vector_size(kWidth<T> * sizeof(double))]] = double;
  constexpr double kRounder = 0x1.8p52;
  const V size = absolute<T>(x);
  const V upper = sizeof(T) == 4 ? x : from_bits<T>(to_bits<T>(x) & -(1 << 27));
  const V parts[] = {upper, x - upper};
  Wide turns = Wide{} + phase;
  for (std::size_t i = 0; i < sizeof(T) / 4; ++i) {
    // The first product of a huge number is whole, and too large for the rounder.
    Wide part = __builtin_convertvector(choose(size < T(0x1p90), parts[i], V{}), Wide);
    SPECCONV_UNROLL
    for (const double piece : kTurnsInRadian) {
      const Wide product = part * piece;
      turns += product - (product + kRounder - kRounder);
      part = __builtin_convertvector(parts[i], Wide);
    }
  }
  const Wide halves = turns + kRounder / 2 - kRounder / 2;
  const V rest = __builtin_convertvector(turns - halves, V);
  const V whole = __builtin_convertvector(halves, V);
  const V result = rest * kSine<T>(rest * rest);
  return choose(size <= T(std::numeric_limits<float>::max()),
                choose(round(whole) == whole, result, -result), splat(kNan<T>));
}

// erfc(x) for x >= 0, in float32. Its logarithm is x times this polynomial, fitted for the least
// error in erf.
inline constexpr float kErfcSeries[] = {-2.53495764e-05F, 0.000276859384F, -0.000986217754F,
                                        -0.000526276475F, 0.0195107721F,   -0.102864705F,
                                        -0.63661176F,     -1.12837923F};
inline constexpr float kErfcVanishes = 4;  // from here on, 1 - erfc(x) rounds to 1

SPECCONV_INLINE Vec<double> erf(Vec<double> x) {
  return with_sign_of(absolute<double>(1 - complementary_erf<double>(absolute<double>(x))), x);
}

SPECCONV_INLINE Vec<float> erf(Vec<float> x) {
  const Abreast<float, 1> size{clip_to(absolute<float>(x), 0, kErfcVanishes)};
  const auto [power, rest] = exp_parts<float>(size.polynomial(kErfcSeries)[0] * size[0]);
  return with_sign_of(absolute<float>(power * rest + (power - 1)), x);
}

// The chance that a standard normal number is above x >= 0 is 2 to the power of this polynomial,
// which is fitted for the least error in Gelu: 1e-7.
inline constexpr float kNormalTailSeries[] = {
    6.4672663e-06F, -3.6183148e-05F, -0.000479468785F, 0.00747755216F,
    -0.0527529418F, -0.459136248F,   -1.15111172F,     -1};
inline constexpr float kNormalTailVanishes =
    5.66F;  // from here on, 1/2 less the tail rounds to 1/2

// x / 2 + |x| (1/2 - tail)
template <int kCount>
SPECCONV_INLINE Abreast<float, kCount> gelu(const Abreast<float, kCount>& x) {
  using All = Abreast<float, kCount>;
  const All size = All::of([&](int i) SPECCONV_INLINE_LAMBDA {
    return clip_to(absolute<float>(x[i]), 0, kNormalTailVanishes);
  });
  const All lowered_tail = two_to_the(size.polynomial(kNormalTailSeries), 1, -0.5F);
  return All::of([&](int i) SPECCONV_INLINE_LAMBDA {
    return x[i] * 0.5F - absolute<float>(x[i]) * lowered_tail[i];
  });
}

// Gelu's slope at -x, for x >= 0, is exp(-x^2 / 2) times this polynomial, which is fitted for the
// least error in the slope: 1e-7. The slopes at x and -x add up to 1.
inline constexpr float kGeluSlopeSeries[] = {1.67823509e-06F,
                                             -3.60401536e-05F,
                                             0.000345985143F,
                                             -0.00200030161F,
                                             0.00800265558F,
                                             -0.0244101137F,
                                             0.0612443686F,
                                             -0.132562593F,
                                             0.249931023F,
                                             -0.79788065F,
                                             0.5F};
inline constexpr float kGeluSlopeVanishes = 6;  // from here on, the slope rounds to 1

template <int kCount>
SPECCONV_INLINE Abreast<float, kCount> gelu_slope(const Abreast<float, kCount>& x) {
  using All = Abreast<float, kCount>;
  const All size = All::of([&](int i) SPECCONV_INLINE_LAMBDA {
    return clip_to(absolute<float>(x[i]), 0, kGeluSlopeVanishes);
  });
  const All square = All::of([&](int i) SPECCONV_INLINE_LAMBDA { return size[i] * size[i]; });
  const All bell = two_to_the(square, static_cast<float>(-0.5 / kLn2), 0);
  const All series = size.polynomial(kGeluSlopeSeries);
  return All::of([&](int i) SPECCONV_INLINE_LAMBDA {
    // An infinite x gives NaN, as it does in PyTorch.
    const Vec<float> tail = choose(size[i] < kGeluSlopeVanishes, series[i] * bell[i], x[i] * 0);
    return choose(x[i] < 0, tail, 1 - tail);
  });
}

// For x >= 0. It is corrected for the rounding of the sum.
template <class V, class T = Real<V>>
SPECCONV_INLINE V log_of_one_plus(V x) {
  const V sum = 1 + x;
  return logarithm<T>(sum) + (x - (sum - 1)) / sum;
}

template <class V, class T = Real<V>>
SPECCONV_INLINE V softplus(V x) {
  return clip_to(x, 0, kInfinity<T>) + log_of_one_plus(exp(-absolute<T>(x)));
}

template <class V, class T = Real<V>>
SPECCONV_INLINE V tanh_gelu_gate(V x) {
  return x * (x * x * T(TanhGelu::kCubic) + T(TanhGelu::kLinear));
}

template <Binary kKind, class V>
SPECCONV_INLINE V combine(V a, [[maybe_unused]] V b) {
  if constexpr (kKind == Binary::kAdd) return a + b;
  if constexpr (kKind == Binary::kSub) return a - b;
  if constexpr (kKind == Binary::kMul) return a * b;
  if constexpr (kKind == Binary::kDiv) return a / b;
  if constexpr (kKind == Binary::kMax) return maximum(a, b);
  if constexpr (kKind == Binary::kMin) return minimum(a, b);
  if constexpr (kKind == Binary::kPow) return power(a, b);
  if constexpr (kKind == Binary::kPRelu) return choose(a < 0, a * b, a);
  if constexpr (kKind == Binary::kGate) return choose(a <= 0, V{}, b);
  return a;
}

template <Unary kKind, class V, class T = Real<V>>
SPECCONV_INLINE V evaluate(V x, [[maybe_unused]] Function f) {
  if constexpr (kKind == Unary::kClip) return clip_to(x, T(f.alpha), T(f.beta));
  if constexpr (kKind == Unary::kLeakyRelu) return choose(x < 0, x * T(f.alpha), x);
  if constexpr (kKind == Unary::kElu) {
    const auto [power, rest] = exp_parts<T>(-absolute<T>(x));
    return choose(x < 0, (power * rest + (power - 1)) * T(f.alpha), x);
  }
  if constexpr (kKind == Unary::kSigmoid) {  // down to the least float, as its logarithm may follow
    const V small = exp(-absolute<T>(x));
    return choose(x < 0, small, splat(T(1))) / (1 + small);
  }
  if constexpr (kKind == Unary::kHardSigmoid) return clip_to(x * T(f.alpha) + T(f.beta), 0, 1);
  if constexpr (kKind == Unary::kHardSwish) return x * (clip_to(x + 3, 0, 6) * (T(1) / 6));
  if constexpr (kKind == Unary::kHardSwishSlope) {
    return choose(x <= -3, V{}, choose(x >= 3, splat(T(1)), x * (T(1) / 3) + T(0.5)));
  }
  if constexpr (kKind == Unary::kSwishSlope) {
    const V gate = sigmoid<T>(x);
    return gate * (x * (1 - gate) + 1);
  }
  if constexpr (kKind == Unary::kGelu) return x * normal_distribution<T>(x);
  if constexpr (kKind == Unary::kGeluSlope) {
    constexpr auto kPeakDensity = T(0.39894228040143268);  // 1 / sqrt(2 pi)
    return normal_distribution<T>(x) + exponential<T>(x * x * T(-0.5)) * kPeakDensity * x;
  }
  if constexpr (kKind == Unary::kTanhGelu) return x * sigmoid<T>(tanh_gelu_gate(x));
  if constexpr (kKind == Unary::kErf) return erf(x);
  if constexpr (kKind == Unary::kTanh) return hyperbolic_tangent<T>(x);
  if constexpr (kKind == Unary::kSoftplus) return softplus(x);
  if constexpr (kKind == Unary::kExp) return exp(x);
  if constexpr (kKind == Unary::kLog) return log(x);
  if constexpr (kKind == Unary::kSqrt) return choose(x < 0, splat(kNan<T>), square_root<T>(x));
  if constexpr (kKind == Unary::kNeg) return -x;
  if constexpr (kKind == Unary::kAbs) return absolute<T>(x);
  if constexpr (kKind == Unary::kFloor) return floor(x);
  if constexpr (kKind == Unary::kCeil) return -floor(-x);
  if constexpr (kKind == Unary::kRound) return round(x);
  if constexpr (kKind == Unary::kSine) return sine(x, f.alpha);
  return x;
}

// In float32, the commonest of the long formulas have forms of their own.
template <Unary kKind, class T, int kCount>
SPECCONV_INLINE Abreast<T, kCount> evaluate_all(const Abreast<T, kCount>& x, Function f) {
  if constexpr (kKind == Unary::kSwish) {
    return silu(x);
  } else if constexpr (kKind == Unary::kGelu && sizeof(T) == 4) {
    return gelu(x);
  } else if constexpr (kKind == Unary::kGeluSlope && sizeof(T) == 4) {
    return gelu_slope(x);
  } else if constexpr (kKind == Unary::kTanhGelu && sizeof(T) == 4) {
    const auto divisor =
        sigmoid_divisor(x.of([&](int i) SPECCONV_INLINE_LAMBDA { return tanh_gelu_gate(x[i]); }));
    return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return x[i] / divisor[i]; });
  } else if constexpr (kKind == Unary::kSwishSlope && sizeof(T) == 4) {
    const auto divisor = sigmoid_divisor(x);
    const auto gate = x.of([&](int i) SPECCONV_INLINE_LAMBDA { return 1 / divisor[i]; });
    return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return gate[i] * (x[i] * (1 - gate[i]) + 1); });
  } else {
    return x.of([&](int i) SPECCONV_INLINE_LAMBDA { return evaluate<kKind>(x[i], f); });
  }
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

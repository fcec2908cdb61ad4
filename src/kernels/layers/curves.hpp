// Activations whose gradients need their inputs.
#pragma once

#include "kernels/elementary.hpp"

namespace specconv::kernels::SPECCONV_ISA::layers {

template <class T>
struct Tangent {
  Vec<T> value, slope;
};

template <class T>
SPECCONV_INLINE Tangent<T> relu6_at(Vec<T> x) {
  return {blend<T>(x > 6, splat(T(6)), rectify<T>(x)), blend<T>((x > 0) & (x < 6), splat(T(1)))};
}

// The share of x that a curve lets through, or the curve itself if it is a sigmoid.
template <class T, Curve kCurve>
SPECCONV_INLINE Tangent<T> gate_at(Vec<T> x, [[maybe_unused]] T leak) {
  if constexpr (kCurve == Curve::kLeakyRelu) {
    return {blend<T>(x > 0, splat(T(1)), splat(leak)), Vec<T>{}};
  } else if constexpr (kCurve == Curve::kSigmoid || kCurve == Curve::kSilu) {
    const Vec<T> value = sigmoid<T>(x);
    return {value, value * (1 - value)};
  } else if constexpr (kCurve == Curve::kGelu) {
    return {normal_distribution<T>(x), exponential<T>(T(-0.5) * x * x) * T(0.39894228040143268)};
  } else {
    const Tangent<T> sixfold = relu6_at<T>(x + 3);
    return {sixfold.value * T(1.0 / 6), sixfold.slope * T(1.0 / 6)};
  }
}

template <class T, Curve kCurve>
SPECCONV_INLINE Tangent<T> curve_at(Vec<T> x, [[maybe_unused]] T leak) {
  if constexpr (kCurve == Curve::kRelu6) {
    return relu6_at<T>(x);
  } else {
    const Tangent<T> share = gate_at<T, kCurve>(x, leak);
    if constexpr (kCurve == Curve::kSigmoid || kCurve == Curve::kHardSigmoid) return share;
    return {x * share.value, x * share.slope + share.value};
  }
}

template <class T>
void curve(Curve kind, T leak, const T* x, const T* out_grad, T* out, Index count) {
  static_for<kCurves>([&](auto number) {
    constexpr auto kCurve = static_cast<Curve>(number());
    if (kind != kCurve) return;
    for_vectors<T>({0, count}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      const Tangent<T> at = curve_at<T, kCurve>(access.get(x + i), leak);
      access.put(out + i, out_grad != nullptr ? at.slope * access.get(out_grad + i) : at.value);
    });
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA::layers

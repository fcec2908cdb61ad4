// The formulas that kernels apply to single elements.
#pragma once

#include "base/arithmetic.hpp"

namespace specconv::kernels {

// Both lists have ONNX's names and meanings, and NaN stays NaN. For gradients, Gate gives 0 where
// a is at most 0 and b elsewhere, and a Slope is a derivative.
#define SPECCONV_FOR_EACH_BINARY(X) \
  X(Add) X(Sub) X(Mul) X(Div) X(Max) X(Min) X(Pow) X(PRelu) X(Gate)
// clang-format off
#define SPECCONV_FOR_EACH_UNARY(X)                                                              \
  X(Clip) X(LeakyRelu) X(Elu) X(Sigmoid) X(HardSigmoid) X(HardSwish) X(Swish) X(Gelu) X(Erf)    \
  X(Tanh) X(Softplus) X(Exp) X(Log) X(Sqrt) X(Neg) X(Abs) X(Floor) X(Ceil) X(Round)       \
  X(Sine) X(TanhGelu) X(SwishSlope) X(HardSwishSlope) X(GeluSlope)
// clang-format on

#define SPECCONV_ENUMERATOR(name) k##name,
enum class Binary { kNone, SPECCONV_FOR_EACH_BINARY(SPECCONV_ENUMERATOR) };
enum class Unary { kNone, SPECCONV_FOR_EACH_UNARY(SPECCONV_ENUMERATOR) };
#undef SPECCONV_ENUMERATOR

// Gelu's tanh form is x * sigmoid(kLinear * x + kCubic * x^3), as (1 + tanh(u)) / 2 = sigmoid(2u).
struct TanhGelu {
  static constexpr double kLinear = 1.5957691216057308, kCubic = 0.044715 * kLinear;
};

struct Function {
  Unary kind = Unary::kNone;
  // ONNX's attributes. Clip's are its bounds, and Sine's alpha is a phase, in turns.
  double alpha = 0, beta = 0;

  bool operator==(const Function&) const = default;
};

// out = function(binary(a, b) + c). Binary::kNone gives a, and c may be absent.
struct Formula {
  Binary binary = Binary::kNone;
  Function function = {};

  bool operator==(const Formula&) const = default;
};

}  // namespace specconv::kernels

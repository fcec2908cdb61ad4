// The gradients of formulas, reductions and layer normalisation, as PyTorch takes them at kinks and
// ties.
#include "passes/gradients/backward.hpp"

namespace specconv::passes {
namespace {

// Lets values be written as arithmetic.
struct Term {
  Builder& builder;
  Value& value;

  Term with(Binary kind, Term other) const {
    return {builder, combine(builder, kind, value, other.value)};
  }
  Term with(Binary kind, double other) const {
    return {builder, combine(builder, kind, value, other)};
  }
  Term then(Unary kind) const { return {builder, apply(builder, {kind}, value)}; }
  Term operator+(auto other) const { return with(Binary::kAdd, other); }
  Term operator-(auto other) const { return with(Binary::kSub, other); }
  Term operator*(auto other) const { return with(Binary::kMul, other); }
  Term operator/(auto other) const { return with(Binary::kDiv, other); }
  Term operator-() const { return *this * -1; }  // which programs have an action for
  // 0 where `test` is at most 0.
  Term where(Term test) const { return test.with(Binary::kGate, *this); }
  operator Value&() const { return value; }
};

Term within(Term gradient, Term x, double low, double high) {
  const Term above = low == -__builtin_inf() ? gradient : gradient.where(low == 0 ? x : x - low);
  return high == __builtin_inf() ? above : above.where(-x + high);
}

// The gradient itself where x is positive, and times the slope elsewhere.
Term bent(Term gradient, Term x, auto slope) {
  const Term straight = gradient.where(x);
  return (gradient - straight) * slope + straight;
}

Term through_binary(Binary kind, int side, Term a, Term b, Term y, Term gradient) {
  switch (kind) {
    case Binary::kSub:
      return side == kA ? gradient : -gradient;
    case Binary::kDiv:
      return side == kA ? gradient / b : -(gradient * a / b / b);
    case Binary::kMax:
    case Binary::kMin: {
      const Term lead = (side == kA) == (kind == Binary::kMax) ? a - b : b - a;
      return (gradient + gradient.where(lead) - gradient.where(-lead)) * 0.5;
    }
    case Binary::kPow:
      if (side == kB) return (gradient * y * a.then(Unary::kLog)).where(a.then(Unary::kAbs));
      return (gradient * b * a.with(Binary::kPow, b - 1)).where(b.then(Unary::kAbs));
    case Binary::kPRelu:
      return side == kA ? bent(gradient, a, b) : (gradient * a).where(-a);
    default:
      return gradient;
  }
}

}  // namespace

Value& through_function(Builder& builder, Function function, Value& input, Value& result,
                        Value& output_gradient) {
  constexpr double kRootOfPi = 1.77245385090551603;
  const Term x{builder, input}, y{builder, result}, gradient{builder, output_gradient};
  switch (function.kind) {
    case Unary::kNone:
      return gradient;
    case Unary::kClip:
      return within(gradient, x, function.alpha, function.beta);
    case Unary::kLeakyRelu:
      return bent(gradient, x, function.alpha);
    case Unary::kElu:
      return bent(gradient, x, y + function.alpha);
    case Unary::kSigmoid:
      return gradient * (-y + 1) * y;
    case Unary::kHardSigmoid:
      return within(gradient * function.alpha, y, 0, 1);
    case Unary::kHardSwish:
      return x.then(Unary::kHardSwishSlope) * gradient;
    case Unary::kSwish:
      return x.then(Unary::kSwishSlope) * gradient;
    case Unary::kGelu:
      return x.then(Unary::kGeluSlope) * gradient;
    case Unary::kTanhGelu: {
      using Form = kernels::TanhGelu;
      const Term square = x * x;
      const Term gate = ((square * Form::kCubic + Form::kLinear) * x).then(Unary::kSigmoid);
      const Term rate = square * (3 * Form::kCubic) + Form::kLinear;
      return ((-gate + 1) * gate * x * rate + gate) * gradient;
    }
    case Unary::kErf:
      return (-(x * x)).then(Unary::kExp) * (2 / kRootOfPi) * gradient;
    case Unary::kTanh:
      return (-(y * y) + 1) * gradient;
    case Unary::kSoftplus:
      return x.then(Unary::kSigmoid) * gradient;
    case Unary::kExp:
      return gradient * y;
    case Unary::kLog:
      return gradient / x;
    case Unary::kSqrt:
      return gradient / (y * 2);
    case Unary::kNeg:
      return -gradient;
    case Unary::kAbs:
      return gradient.where(x) - gradient.where(-x);
    case Unary::kSine:
      return gradient * Term{builder, apply(builder, {Unary::kSine, function.alpha + 0.25}, input)};
    default:  // steps
      return builder.scalar(0);
  }
}

void differentiate_map(Backward& backward, const Node& node, Value& output_gradient) {
  Builder& builder = backward.builder;
  const auto [binary, function] = node.attributes<Formula>();
  Value& y = node.output();
  Value& gradient = unrepeated(builder, output_gradient);
  if (binary == Binary::kNone) {
    // What follows a function usually keeps its result anyway.
    Value& again = backward.recall(node.input());
    Value& x = &again == &node.input() && slope_shows_in_result(function) ? y : again;
    return backward.give(node.input(), through_function(builder, function, x, y, gradient));
  }
  // Terms that are summed come first, so that they join the pass that makes the gradient.
  if (node.has_input(kC)) backward.give(node.input(kC), gradient, y.shape);
  for (const int side : {kB, kA}) {
    if (!Backward::wants(&node.input(side))) continue;
    const auto term = [&](Value& value) { return Term{builder, value}; };
    Value& given =
        binary == Binary::kMul
            ? combine(builder, Binary::kMul, gradient, backward.recall(node.input(kA + kB - side)))
            : through_binary(binary, side, term(node.input(kA)), term(node.input(kB)), term(y),
                             term(gradient))
                  .value;
    backward.give(node.input(side), given, y.shape);
  }
}

void differentiate_reduce(Backward& backward, const Node& node, Value& output_gradient) {
  Builder& builder = backward.builder;
  const auto [reduction, factor] = node.attributes<Reduce>();
  Value& x = node.input();
  const Term gradient{builder, output_gradient}, result{builder, node.output()};
  if (reduction == Reduction::kSum) return backward.give(x, gradient * factor);
  if (reduction == Reduction::kSquares) {
    Value& term = (Term{builder, backward.recall(x)} - Term{builder, node.input(1)}) *
                  (gradient * (2 * factor));
    if (Backward::wants(&node.input(1)))
      backward.give(node.input(1), -Term{builder, term}, x.shape);
    return backward.give(x, term);
  }
  // Equal extremes share alike.
  const Term one{builder, builder.scalar(1)};
  const Term wins = one - one.where((result - Term{builder, x}).then(Unary::kAbs));
  Axes axes = 0;
  for (int axis = 0; axis < x.shape.rank; ++axis)
    axes |= Axes{result.value.shape[axis] == 1} << axis;
  backward.give(x, wins * (gradient / Term{builder, reduce(builder, Reduction::kSum, wins, axes)}));
}

void differentiate_normalization(Backward& backward, const Node& node, Value& gradient) {
  Value& x = node.input(kA);
  const Shape row = collapsed(x.shape, axes_between(0, x.shape.rank - 1));
  Value* const inputs[] = {&x, &node.input(kB), &gradient};
  const Shape shapes[] = {x.shape, row, row};
  const Node* const made =
      backward.add_node(kLayerNormalizationGradient, inputs, node.attribute_memory, shapes);
  if (made == nullptr) return;
  for (const int i : {kA, kB, kC}) backward.give(node.input(i), made->output(i), shapes[i]);
}

}  // namespace specconv::passes

// Arithmetic and logic, with broadcasting.
#include "base/scalar.hpp"
#include "ops/onnx/exact.hpp"
#include "ops/onnx/lowering.hpp"

namespace specconv::onnx {
namespace {

template <Binary kKind>
Value& chain(Call& call) {
  Value* result = &call.input();
  for (Value* next : call.inputs.subspan(1))
    result = &combine_any(call.builder, kKind, *result, *next);
  return *result;
}

Value& mean(Call& call) {
  return combine(call.builder, Binary::kDiv, chain<Binary::kAdd>(call),
                 static_cast<double>(call.inputs.size()));
}

Value& raise(Call& call) {
  Value &base = call.input(), &exponent = call.input(1);
  if (call.builder.computes_in(base.type)) {
    double number = 0;
    if (exponent.shape.rank == 0 && is_uniform(exponent, number) && number == 2) {
      return combine(call.builder, Binary::kMul, base, base);
    }
    return combine(call.builder, Binary::kPow, base, convert(call.builder, exponent, base.type));
  }
  if (!call.require_known(1)) return call.builder.nothing();
  return tabulate_pairs(call.builder, base.type, base, exponent, [&](Number x, Number n) {
    if (n.integer < 0 || Number(n.integer).real != n.real) {
      call.invalid() << "of " << type_name(base.type) << " needs whole exponents from 0 up";
    }
    Number result = std::int64_t{1};
    for (std::int64_t rest = n.integer; rest > 0; rest /= 2) {
      if (rest % 2 == 1) result = exactly(Binary::kMul, base.type, result, x);
      x = exactly(Binary::kMul, base.type, x, x);
    }
    return result;
  });
}

template <class PairFunction>
Value& of_known_pairs(Call& call, sc_element_type type, const PairFunction& function) {
  if (!call.require_known(0) || !call.require_known(1)) return call.builder.nothing();
  return tabulate_pairs(call.builder, type, call.input(), call.input(1), function);
}

Value& remainder(Call& call) {
  const bool follows_dividend = call.flag("fmod");
  if (is_real(call.input().type)) return call.unsupported() << "is supported for integers only";
  return of_known_pairs(call, call.input().type, [&](Number a, Number b) {
    const std::int64_t rest = b.integer == 0 || b.integer == -1 ? 0 : a.integer % b.integer;
    const bool has_wrong_sign = !follows_dividend && rest != 0 && (rest < 0) != (b.integer < 0);
    return has_wrong_sign ? rest + b.integer : rest;
  });
}

template <bool kIfLess, bool kIfEqual, bool kIfGreater>
Value& comparison(Call& call) {
  const auto holds = [](auto a, auto b) {
    return (kIfLess && a < b) || (kIfEqual && a == b) || (kIfGreater && a > b);
  };
  return of_known_pairs(call, SC_ELEMENT_BOOL, [&](Number a, Number b) {
    return is_real(call.input().type) ? holds(a.real, b.real) : holds(a.integer, b.integer);
  });
}

template <bool kIfOne, bool kIfBoth>
Value& logic(Call& call) {
  return of_known_pairs(call, SC_ELEMENT_BOOL, [](Number a, Number b) {
    const int count = int{a.integer != 0} + int{b.integer != 0};
    return count == 2 ? kIfBoth : count == 1 && kIfOne;
  });
}

Value& negation(Call& call) {
  const Numbers numbers = call.known(0);
  return call.builder.tabulate(SC_ELEMENT_BOOL, call.input().shape,
                               [&](std::int64_t i) { return numbers[i] == 0; });
}

Value& where(Call& call) {
  Shape shape;
  for (std::size_t i = 0; i < 3; ++i) {
    if (!call.require_known(i)) return call.builder.nothing();
    shape = common_shape(call.builder, shape, call.input(i).shape);
  }
  const Numbers condition(call.input(), shape), yes(call.input(1), shape), no(call.input(2), shape);
  return call.builder.tabulate(call.input(1).type, shape, [&](std::int64_t i) {
    return (condition[i] != 0 ? yes : no).at(i);
  });
}

template <Unary kKind>
Value& exact_function(Call& call) {
  Value& x = call.input();
  if (call.builder.computes_in(x.type)) return apply(call.builder, {kKind}, x);
  const Numbers numbers = call.known(0);
  return call.builder.tabulate(x.type, x.shape, [&](std::int64_t i) -> Number {
    const Number number = numbers.at(i);
    if (kKind == Unary::kNeg || (kKind == Unary::kAbs && number.real < 0)) {
      return exactly(Binary::kMul, x.type, number, std::int64_t{-1});
    }
    if (kKind == Unary::kAbs || !is_real(x.type)) return number;
    return kKind == Unary::kFloor ? floor(number.real) : ceil(number.real);
  });
}

Value& reciprocal(Call& call) {
  Value& x = call.input();
  return combine_any(call.builder, Binary::kDiv, call.builder.scalar(1, x.type), x);
}

// Constant bounds on real numbers make one step. Any other bound becomes a Max or a Min.
Value& clip(Call& call) {
  constexpr double kInfinity = __builtin_inf();
  double bounds[] = {call.real("min", -kInfinity), call.real("max", kInfinity)};
  Value* x = &call.input();
  bool are_known = call.builder.computes_in(x->type);
  for (std::size_t i = 0; i < 2; ++i) {
    double number = bounds[i];
    if (const Value* bound = call.optional(1 + i)) are_known &= is_uniform(*bound, number);
    bounds[i] = number;
  }
  if (are_known && bounds[0] <= bounds[1]) {
    return apply(call.builder, {Unary::kClip, bounds[0], bounds[1]}, *x);
  }
  for (std::size_t i = 0; i < 2; ++i) {
    Value* bound = call.optional(1 + i);
    if (bound == nullptr && is_finite(bounds[i])) bound = &call.builder.scalar(bounds[i], x->type);
    if (bound == nullptr) continue;
    x = &combine_any(call.builder, i == 0 ? Binary::kMax : Binary::kMin, *x, *bound);
  }
  return *x;
}

constexpr Lowering kAll[] = {
    {"Abs", 1, 1, exact_function<Unary::kAbs>},
    {"Add", 2, 2, chain<Binary::kAdd>},
    {"And", 2, 2, logic<false, true>},
    {"Ceil", 1, 1, exact_function<Unary::kCeil>},
    {"Clip", 1, 3, clip},
    {"Div", 2, 2, chain<Binary::kDiv>},
    {"Equal", 2, 2, comparison<false, true, false>},
    {"Floor", 1, 1, exact_function<Unary::kFloor>},
    {"Greater", 2, 2, comparison<false, false, true>},
    {"GreaterOrEqual", 2, 2, comparison<false, true, true>},
    {"Less", 2, 2, comparison<true, false, false>},
    {"LessOrEqual", 2, 2, comparison<true, true, false>},
    {"Max", 1, kAnyCount, chain<Binary::kMax>},
    {"Mean", 1, kAnyCount, mean},
    {"Min", 1, kAnyCount, chain<Binary::kMin>},
    {"Mod", 2, 2, remainder},
    {"Mul", 2, 2, chain<Binary::kMul>},
    {"Neg", 1, 1, exact_function<Unary::kNeg>},
    {"Not", 1, 1, negation},
    {"Or", 2, 2, logic<true, true>},
    {"Pow", 2, 2, raise},
    {"Reciprocal", 1, 1, reciprocal},
    {"Sub", 2, 2, chain<Binary::kSub>},
    {"Sum", 1, kAnyCount, chain<Binary::kAdd>},
    {"Where", 3, 3, where},
    {"Xor", 2, 2, logic<true, false>},
};

}  // namespace

constinit const Family kArithmetic = {"arithmetic", kAll};

}  // namespace specconv::onnx

// Arithmetic and logic, with broadcasting.
#include "base/scalar.hpp"
#include "ops/onnx/lowering.hpp"
#include "ops/typed.hpp"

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
    if (exponent.shape.rank <= base.shape.rank && exponent.shape.elements() == 1 &&
        is_uniform(exponent, number) && (number == 2 || number == 3)) {
      Value& square = combine(call.builder, Binary::kMul, base, base);
      return number == 2 ? square : combine(call.builder, Binary::kMul, square, base);
    }
    return combine(call.builder, Binary::kPow, base, cast(call.builder, exponent, base.type));
  }
  const Numbers fractions = is_real(exponent.type) ? call.known(1) : Numbers();
  for (std::int64_t i = 0; i < fractions.size() && call.builder.spend(1); ++i) {
    if (fractions[i] < 0 || Number(fractions[i]).real != fractions.at(i).real)
      return call.invalid() << "of " << type_name(base.type) << " needs whole exponents from 0 up";
  }
  return exactly(call.builder, Exact::kPow, base, cast(call.builder, exponent, base.type));
}

template <Exact kOperation, bool kSwaps = false>
Value& exact(Call& call) {
  return exactly(call.builder, kOperation, call.input(kSwaps), call.input(!kSwaps));
}

Value& remainder(Call& call) {
  if (is_real(call.input().type)) return call.unsupported() << "is supported for integers only";
  return call.flag("fmod") ? exact<Exact::kFmod>(call) : exact<Exact::kMod>(call);
}

Value& negation(Call& call) { return exactly(call.builder, Exact::kEqual, call.input(), 0); }

Value& is_nan(Call& call) {
  return exactly(call.builder, Exact::kUnequal, call.input(), call.input());
}

Value& choose(Call& call) {
  return where(call.builder, call.input(), call.input(1), call.input(2));
}

template <Unary kKind>
Value& exact_function(Call& call) {
  Builder& builder = call.builder;
  Value& x = call.input();
  if (builder.computes_in(x.type)) return apply(builder, {kKind}, x);
  const auto negated = [&](Value& y) -> Value& { return exactly(builder, Exact::kMul, y, -1); };
  const auto floored = [&](Value& y) -> Value& { return exactly(builder, Exact::kFloor, y, y); };
  if (kKind == Unary::kNeg) return negated(x);
  if (kKind == Unary::kAbs)
    return x.type == SC_ELEMENT_UINT8 ? x : exactly(builder, Exact::kMax, x, negated(x));
  return kKind == Unary::kFloor ? floored(x) : negated(floored(negated(x)));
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
    {"And", 2, 2, exact<Exact::kMin>},
    {"Ceil", 1, 1, exact_function<Unary::kCeil>},
    {"Clip", 1, 3, clip},
    {"Div", 2, 2, chain<Binary::kDiv>},
    {"Equal", 2, 2, exact<Exact::kEqual>},
    {"Floor", 1, 1, exact_function<Unary::kFloor>},
    {"Greater", 2, 2, exact<Exact::kLess, true>},
    {"GreaterOrEqual", 2, 2, exact<Exact::kLessOrEqual, true>},
    {"IsNaN", 1, 1, is_nan},
    {"Less", 2, 2, exact<Exact::kLess>},
    {"LessOrEqual", 2, 2, exact<Exact::kLessOrEqual>},
    {"Max", 1, kAnyCount, chain<Binary::kMax>},
    {"Mean", 1, kAnyCount, mean},
    {"Min", 1, kAnyCount, chain<Binary::kMin>},
    {"Mod", 2, 2, remainder},
    {"Mul", 2, 2, chain<Binary::kMul>},
    {"Neg", 1, 1, exact_function<Unary::kNeg>},
    {"Not", 1, 1, negation},
    {"Or", 2, 2, exact<Exact::kMax>},
    {"Pow", 2, 2, raise},
    {"Reciprocal", 1, 1, reciprocal},
    {"Sub", 2, 2, chain<Binary::kSub>},
    {"Sum", 1, kAnyCount, chain<Binary::kAdd>},
    {"Where", 3, 3, choose},
    {"Xor", 2, 2, exact<Exact::kUnequal>},
};

}  // namespace

constinit const Family kArithmetic = {"arithmetic", kAll};

}  // namespace specconv::onnx

// Functions of single elements.
#include "ops/onnx/lowering.hpp"

namespace specconv::onnx {
namespace {

template <Unary kKind>
Value& plain(Call& call) {
  return apply(call.builder, {kKind}, call.input());
}

Value& cosine(Call& call) { return apply(call.builder, {Unary::kSine, 0.25}, call.input()); }

Value& relu(Call& call) {
  return apply(call.builder, {Unary::kClip, 0, __builtin_inff()}, call.input());
}

Value& leaky_relu(Call& call) {
  return apply(call.builder, {Unary::kLeakyRelu, call.real("alpha", 0.01)}, call.input());
}

Value& prelu(Call& call) {
  Value &x = call.input(), &slope = call.input(1);
  double number = 0;
  if (is_uniform(expand(call.builder, slope, x.shape), number)) {
    return apply(call.builder, {Unary::kLeakyRelu, number}, x);
  }
  return combine(call.builder, Binary::kPRelu, x, slope);
}

Value& elu(Call& call) {
  return apply(call.builder, {Unary::kElu, call.real("alpha", 1)}, call.input());
}

Value& selu(Call& call) {
  Value& bent =
      apply(call.builder, {Unary::kElu, call.real("alpha", 1.6732632423543772)}, call.input());
  return combine(call.builder, Binary::kMul, bent, call.real("gamma", 1.0507009873554805));
}

Value& hard_sigmoid(Call& call) {
  const Function function{Unary::kHardSigmoid, call.real("alpha", 0.2), call.real("beta", 0.5)};
  return apply(call.builder, function, call.input());
}

Value& swish(Call& call) {
  Value& x = call.input();
  const double alpha = call.real("alpha", 1);
  if (alpha == 1) return apply(call.builder, {Unary::kSwish}, x);
  Value& gate =
      apply(call.builder, {Unary::kSigmoid}, combine(call.builder, Binary::kMul, x, alpha));
  return combine(call.builder, Binary::kMul, x, gate);
}

Value& gelu(Call& call) {
  const bool is_exact = call.choice("approximate", {"none", "tanh"}) == 0;
  return apply(call.builder, {is_exact ? Unary::kGelu : Unary::kTanhGelu}, call.input());
}

Value& mish(Call& call) {
  Value& gate = apply(call.builder, {Unary::kTanh}, plain<Unary::kSoftplus>(call));
  return combine(call.builder, Binary::kMul, call.input(), gate);
}

Value& softsign(Call& call) {
  Value& divisor = combine(call.builder, Binary::kAdd, plain<Unary::kAbs>(call), 1);
  return combine(call.builder, Binary::kDiv, call.input(), divisor);
}

constexpr Lowering kAll[] = {
    {"Cos", 1, 1, cosine},
    {"Elu", 1, 1, elu},
    {"Erf", 1, 1, plain<Unary::kErf>},
    {"Exp", 1, 1, plain<Unary::kExp>},
    {"Gelu", 1, 1, gelu},
    {"HardSigmoid", 1, 1, hard_sigmoid},
    {"HardSwish", 1, 1, plain<Unary::kHardSwish>},
    {"LeakyRelu", 1, 1, leaky_relu},
    {"Log", 1, 1, plain<Unary::kLog>},
    {"Mish", 1, 1, mish},
    {"PRelu", 2, 2, prelu},
    {"Relu", 1, 1, relu},
    {"Round", 1, 1, plain<Unary::kRound>},
    {"Selu", 1, 1, selu},
    {"Sigmoid", 1, 1, plain<Unary::kSigmoid>},
    {"Sin", 1, 1, plain<Unary::kSine>},
    {"Softplus", 1, 1, plain<Unary::kSoftplus>},
    {"Softsign", 1, 1, softsign},
    {"Sqrt", 1, 1, plain<Unary::kSqrt>},
    {"Swish", 1, 1, swish},
    {"Tanh", 1, 1, plain<Unary::kTanh>},
};

}  // namespace

constinit const Family kActivations = {"activations", kAll};

}  // namespace specconv::onnx

// Sums, means and extremes over axes, and Softmax, which is made of them.
#include "ops/onnx/exact.hpp"
#include "ops/onnx/lowering.hpp"

namespace specconv::onnx {
namespace {

using Reducer = Value& (*)(Call& call, Axes axes);

template <Reducer kReducer>
Value& over_axes(Call& call) {
  const Shape& shape = call.input().shape;
  Axes axes = call.axes(call.numbers_or_input("axes", 1), shape.rank);
  if (!call.flag("noop_with_empty_axes") && axes == 0) axes = axes_between(0, shape.rank);
  Value& result = kReducer(call, axes);
  return call.flag("keepdims", true) ? result : reshape(call.builder, result, without(shape, axes));
}

template <Reducer kReducer>
Value& over_image(Call& call) {
  const int rank = call.input().shape.rank;
  if (rank < 2) return call.misshapen() << "needs samples and channels";
  return kReducer(call, axes_between(2, rank));
}

Value& reduce_known(Call& call, Binary kind, Axes axes, double neutral) {
  Value& x = call.input();
  int order[kMaxRank] = {}, count = 0;
  for (const bool is_reduced : {false, true}) {
    for (int axis = 0; axis < x.shape.rank; ++axis) {
      if (has_axis(axes, axis) == is_reduced) order[count++] = axis;
    }
  }
  if (!call.require_known(0) || !call.builder.spend(x.shape.elements()))
    return call.builder.nothing();
  const Numbers rows(transpose(call.builder, x, order));
  const std::int64_t length = without(x.shape, ~axes).elements();
  if (x.type == SC_ELEMENT_INT32) neutral = clamped<double>(neutral, INT32_MIN, INT32_MAX);
  if (x.type == SC_ELEMENT_BOOL) neutral = clamped<double>(neutral, 0, 1);
  return call.builder.tabulate(x.type, collapsed(x.shape, axes), [&](std::int64_t row) {
    Number total = neutral;
    for (std::int64_t i = 0; i < length; ++i) {
      total = exactly(kind, x.type, total, rows.at(row * length + i));
    }
    return total;
  });
}

template <Reduction kReduction>
Value& total(Call& call, Axes axes) {
  if (call.builder.computes_in(call.input().type)) {
    return reduce(call.builder, kReduction, call.input(), axes);
  }
  if (kReduction == Reduction::kMax)
    return reduce_known(call, Binary::kMax, axes, -__builtin_inf());
  if (kReduction == Reduction::kMin) return reduce_known(call, Binary::kMin, axes, __builtin_inf());
  return reduce_known(call, Binary::kAdd, axes, 0);
}

Value& product(Call& call, Axes axes) { return reduce_known(call, Binary::kMul, axes, 1); }

Value& mean(Call& call, Axes axes) {
  return average(call.builder, Reduction::kSum, call.input(), axes);
}

Value& squares(Call& call, Axes axes) {
  return reduce(call.builder, Reduction::kSquares, call.input(), axes);
}

Value& length(Call& call, Axes axes) {
  return apply(call.builder, {Unary::kSqrt}, squares(call, axes));
}

template <bool kTakesLogarithm>
Value& softmax(Call& call) {
  Builder& builder = call.builder;
  Value& x = call.input();
  const bool flattens = call.opset < 13;
  const int axis = call.axis(call.integer("axis", flattens ? 1 : -1), x.shape.rank);
  const Axes axes = axes_between(axis, flattens ? x.shape.rank : axis + 1);
  Value& lowered =
      combine(builder, Binary::kSub, x, detach(builder, reduce(builder, Reduction::kMax, x, axes)));
  Value& powers = apply(builder, {Unary::kExp}, lowered);
  const auto sum = [&](Value& terms) -> Value& {
    return reduce(builder, Reduction::kSum, terms, axes);
  };
  if (!kTakesLogarithm) return combine(builder, Binary::kDiv, powers, sum(powers));
  if (builder.is_training())
    return combine(builder, Binary::kSub, lowered, apply(builder, {Unary::kLog}, sum(powers)));
  // The largest term is 1, and would round away a small rest. log(1 + rest) is a softplus.
  Value& ones = apply(builder, {Unary::kFloor}, powers);
  Value& ties = combine(builder, Binary::kSub, sum(ones), 1);
  Value& rest =
      combine(builder, Binary::kAdd, sum(combine(builder, Binary::kSub, powers, ones)), ties);
  Value& logarithm = apply(builder, {Unary::kSoftplus}, apply(builder, {Unary::kLog}, rest));
  return combine(builder, Binary::kSub, lowered, logarithm);
}

constexpr Lowering kAll[] = {
    {"GlobalAveragePool", 1, 1, over_image<mean>},
    {"GlobalMaxPool", 1, 1, over_image<total<Reduction::kMax>>},
    {"LogSoftmax", 1, 1, softmax<true>},
    {"ReduceL2", 1, 2, over_axes<length>},
    {"ReduceMax", 1, 2, over_axes<total<Reduction::kMax>>},
    {"ReduceMean", 1, 2, over_axes<mean>},
    {"ReduceMin", 1, 2, over_axes<total<Reduction::kMin>>},
    {"ReduceProd", 1, 2, over_axes<product>},
    {"ReduceSum", 1, 2, over_axes<total<Reduction::kSum>>},
    {"ReduceSumSquare", 1, 2, over_axes<squares>},
    {"Softmax", 1, 1, softmax<false>},
};

}  // namespace

constinit const Family kReductions = {"reductions", kAll};

}  // namespace specconv::onnx

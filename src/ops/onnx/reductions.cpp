// Sums, means and extremes over axes, the positions of extremes, and Softmax.
#include "ops/onnx/lowering.hpp"
#include "ops/typed.hpp"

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

Value& join_over(Call& call, Exact join, Axes axes) {
  Value* x = &call.input();
  for (int axis = x->shape.rank - 1; axis >= 0; --axis) {
    if (has_axis(axes, axis)) x = &join_along(call.builder, join, *x, axis);
  }
  return *x;
}

template <Reduction kReduction>
Value& total(Call& call, Axes axes) {
  if (call.builder.computes_in(call.input().type)) {
    return reduce(call.builder, kReduction, call.input(), axes);
  }
  if (kReduction == Reduction::kSum) return join_over(call, Exact::kAdd, axes);
  return join_over(call, kReduction == Reduction::kMax ? Exact::kMax : Exact::kMin, axes);
}

Value& product(Call& call, Axes axes) { return join_over(call, Exact::kMul, axes); }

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
  if (!call.ok()) return builder.nothing();
  if (!builder.is_training()) {
    const Softmax lines{axis, kTakesLogarithm};
    Shape shape = x.shape;
    if (flattens) {
      shape = without(x.shape, axes_between(axis, x.shape.rank));
      builder.push(shape, x.shape.elements(axis));
    }
    return reshape(builder, builder.compute(kSoftmax, {&reshape(builder, x, shape)}, &lines, shape),
                   x.shape);
  }
  const Axes axes = axes_between(axis, flattens ? x.shape.rank : axis + 1);
  Value& lowered =
      combine(builder, Binary::kSub, x, detach(builder, reduce(builder, Reduction::kMax, x, axes)));
  Value& powers = apply(builder, {Unary::kExp}, lowered);
  Value& sum = reduce(builder, Reduction::kSum, powers, axes);
  return kTakesLogarithm
             ? combine(builder, Binary::kSub, lowered, apply(builder, {Unary::kLog}, sum))
             : combine(builder, Binary::kDiv, powers, sum);
}

Value& running_sum(Call& call) {
  Builder& builder = call.builder;
  const Numbers given = call.known(1);
  if (given.size() != 1) return call.invalid() << "needs one axis";
  const int axis = call.axis(given[0], call.input().shape.rank);
  const bool from_end = call.flag("reverse");
  const std::int64_t size = call.input().shape[axis];
  if (!call.flag("exclusive") || size == 0)
    return scan(builder, Exact::kAdd, call.input(), axis, from_end);
  Value& terms = slice(builder, call.input(), axis, from_end, size - 1);
  return pad_with(builder, scan(builder, Exact::kAdd, terms, axis, from_end), axis, !from_end,
                  from_end, builder.scalar(0, terms.type));
}

// NaN wins in both, as in NumPy and PyTorch.
template <bool kTakesGreatest>
Value& position_of_extreme(Call& call) {
  Builder& builder = call.builder;
  Value* x = &call.input();
  const Shape shape = x->shape;
  const int axis = call.axis(call.integer("axis", 0), shape.rank);
  const bool takes_last = call.flag("select_last_index");
  if (takes_last) x = &slice(builder, *x, axis, shape[axis] - 1, shape[axis], -1);
  x = &top(builder, {kTakesGreatest, true}, *x, axis, 1);
  if (takes_last) {
    Value& last = builder.scalar(static_cast<double>(shape[axis] - 1), SC_ELEMENT_INT64);
    x = &exactly(builder, Exact::kSub, last, *x);
  }
  return call.flag("keepdims", true) ? *x : reshape(builder, *x, without(shape, 1U << axis));
}

Value& top_values(Call& call) {
  Builder& builder = call.builder;
  Value& x = call.input();
  call.has("sorted");  // they always are
  const Numbers count = call.numbers_or_input("k", 1);
  if (count.size() != 1) return call.invalid() << "needs one number for k";
  const int axis = call.axis(call.integer("axis", -1), x.shape.rank);
  Value& positions = top(builder, {call.flag("largest", true)}, x, axis, count[0]);
  if (call.outputs.size() > 1) call.outputs[1] = &positions;
  return gather(builder, x, element_picks(builder, x, positions, axis));
}

constexpr Lowering kAll[] = {
    {"ArgMax", 1, 1, position_of_extreme<true>},
    {"ArgMin", 1, 1, position_of_extreme<false>},
    {"CumSum", 2, 2, running_sum, 0b10},
    {"GlobalAveragePool", 1, 1, over_image<mean>},
    {"GlobalMaxPool", 1, 1, over_image<total<Reduction::kMax>>},
    {"LogSoftmax", 1, 1, softmax<true>},
    {"ReduceL2", 1, 2, over_axes<length>, 0b10},
    {"ReduceMax", 1, 2, over_axes<total<Reduction::kMax>>, 0b10},
    {"ReduceMean", 1, 2, over_axes<mean>, 0b10},
    {"ReduceMin", 1, 2, over_axes<total<Reduction::kMin>>, 0b10},
    {"ReduceProd", 1, 2, over_axes<product>, 0b10},
    {"ReduceSum", 1, 2, over_axes<total<Reduction::kSum>>, 0b10},
    {"ReduceSumSquare", 1, 2, over_axes<squares>, 0b10},
    {"Softmax", 1, 1, softmax<false>},
    {"TopK", 1, 2, top_values, 0b10},
};

}  // namespace

constinit const Family kReductions = {"reductions", kAll};

}  // namespace specconv::onnx

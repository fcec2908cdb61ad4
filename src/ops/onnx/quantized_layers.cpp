// Operators that read and write integers. Those with scales are an ordinary operator between
// dequantising and quantising, so that fusion meets one form.
#include "ops/onnx/lowering.hpp"
#include "ops/quantized.hpp"
#include "ops/typed.hpp"

namespace specconv::onnx {
namespace {

Value& lower_as(Call& call, const Family& family, const char* op,
                std::initializer_list<Value*> inputs) {
  if (!call.ok()) return call.builder.nothing();
  return call.lower_with(Vocabulary{{&family}}.find(op)->lower, {inputs.begin(), inputs.size()});
}

Value& required(Call& call, std::size_t i) {
  return call.optional(i) != nullptr ? call.input(i) : call.invalid() << "lacks input " << i;
}

constexpr int kOneNumber = kMaxRank;  // in place of an axis

// A scale or a zero point. A matrix's may have a shape that broadcasts as it is.
Value& spread(Call& call, Value& numbers, const Shape& shape, int axis) {
  if (axis == kOneNumber && numbers.shape.elements() != 1)
    return call.misshapen() << "needs one scale and zero point for " << shape << ", not "
                            << numbers.shape;
  const bool broadcasts = numbers.shape.rank > 1 && numbers.shape.elements() > 1;
  return broadcasts ? numbers : along_axis(call.builder, numbers, shape, greater(axis, 0));
}

Value& zero_point(Call& call, std::size_t i, const Shape& shape, int axis, sc_element_type type) {
  return call.optional(i) != nullptr ? spread(call, call.input(i), shape, axis)
                                     : call.builder.scalar(0, type);
}

// An input that is followed by its scale and its zero point.
Value& real_input(Call& call, std::size_t i, int axis = kOneNumber) {
  Value& x = required(call, i);
  Value& scale = spread(call, required(call, i + 1), x.shape, axis);
  return dequantize(call.builder, x, scale, zero_point(call, i + 2, x.shape, axis, x.type));
}

// Under the scale that is input i. Without a zero point, it has the type of the input `like`.
Value& result(Call& call, Value& y, std::size_t i, std::size_t like = 0, int axis = kOneNumber) {
  Value& scale = spread(call, required(call, i), y.shape, axis);
  return quantize(call.builder, y, scale,
                  zero_point(call, i + 1, y.shape, axis, call.input(like).type));
}

// A bias counts in the steps of the sums. In both operators, inputs 1 and 4 are the scales.
Value* real_bias(Call& call, std::size_t i) {
  Builder& builder = call.builder;
  if (call.optional(i) == nullptr) return nullptr;
  const auto flat = [&](Value& scale) -> Value& {
    return reshape(builder, scale, {scale.shape.elements()});
  };
  Value& step = combine(builder, Binary::kMul, flat(call.input(1)), flat(call.input(4)));
  return &dequantize(builder, call.input(i), step, builder.scalar(0, SC_ELEMENT_INT32));
}

Value& qlinear_conv(Call& call) {
  Value &x = real_input(call, 0), &weights = real_input(call, 3, 0);
  return result(call, lower_as(call, kWindows, "Conv", {&x, &weights, real_bias(call, 8)}), 6);
}

Value& qlinear_matmul(Call& call) {
  Value& a = real_input(call, 0, call.input().shape.rank - 2);
  Value& b = real_input(call, 3, call.input(3).shape.rank - 1);
  Value& y = lower_as(call, kProducts, "MatMul", {&a, &b});
  return result(call, y, 6, 0, y.shape.rank - 2);
}

// Unlike Gemm's, its alpha scales the bias too.
Value& qgemm(Call& call) {
  Value &a = real_input(call, 0), &b = real_input(call, 3, call.flag("transB") ? 0 : 1);
  Value* bias = real_bias(call, 6);
  const double alpha = call.real("alpha", 1);
  if (bias != nullptr && alpha != 1) bias = &combine(call.builder, Binary::kMul, *bias, alpha);
  Value& y = lower_as(call, kProducts, "Gemm", {&a, &b, bias});
  return call.optional(7) != nullptr ? result(call, y, 7) : y;
}

template <Binary kKind>
Value& qlinear_binary(Call& call) {
  Value &a = real_input(call, 0), &b = real_input(call, 3);
  return result(call, combine(call.builder, kKind, a, b), 6);
}

Value& qlinear_sigmoid(Call& call) {
  return result(call, apply(call.builder, {Unary::kSigmoid}, real_input(call, 0)), 3);
}

Value& qlinear_leaky_relu(Call& call) {
  const Function function{Unary::kLeakyRelu, call.real("alpha", 0.01)};
  return result(call, apply(call.builder, function, real_input(call, 0)), 3);
}

Value& qlinear_softmax(Call& call) {
  call.opset = call.integer("opset", call.opset);
  return result(call, lower_as(call, kReductions, "Softmax", {&real_input(call, 0)}), 3);
}

template <bool kIsGlobal>
Value& qlinear_pool(Call& call) {
  if (call.flag("channels_last"))
    return call.unsupported() << "with channels_last is not supported";
  Value* const x = &real_input(call, 0);
  return result(call,
                kIsGlobal ? lower_as(call, kReductions, "GlobalAveragePool", {x})
                          : lower_as(call, kWindows, "AveragePool", {x}),
                3);
}

Value& qlinear_concat(Call& call) {
  const std::size_t count = call.inputs.size() / 3;
  if (call.inputs.size() % 3 != 2 || !call.has("axis"))
    return call.invalid() << "needs an axis, and a scale and a zero point for each tensor";
  auto** const parts = call.builder.make<Value*>(static_cast<std::int64_t>(count));
  for (std::size_t i = 0; i < count && call.ok(); ++i) parts[i] = &real_input(call, 2 + 3 * i);
  const int axis = call.axis(call.integer("axis", 0), call.input(2).shape.rank);
  if (!call.ok()) return call.builder.nothing();
  return result(call, concatenate(call.builder, {parts, count}, axis), 0, 2);
}

Value& qlinear_where(Call& call) {
  Value &yes = real_input(call, 1), &no = real_input(call, 4);
  return result(call, where(call.builder, call.input(), yes, no), 7, 1);
}

// Inputs 2 and 3 are the zero points. The second has one number, or one for each output channel.
Value& exact_sums(Call& call, const Conv& conv, Value& x, Value& weights, Value& weight_zeros,
                  const Shape& shape) {
  Builder& builder = call.builder;
  Value& zero = call.optional(2) != nullptr ? call.input(2) : builder.scalar(0, x.type);
  if (!admit_quantized(builder)) return builder.nothing();
  if (zero.shape.elements() != 1)
    return call.unsupported() << "with several zero points for its first input is not supported";
  if (!is_byte(x.type) || !is_byte(weights.type) || zero.type != x.type ||
      weight_zeros.type != weights.type)
    return call.invalid()
           << "needs inputs of int8 or uint8, each with a zero point of its own type";
  const IntegerConv attributes{conv};
  Value* const inputs[] = {&x, &weights, &zero, &weight_zeros};
  return builder.move(kIntegerConv, inputs, &attributes, shape, SC_ELEMENT_INT32);
}

// Conv reads the window, from stand-ins that nothing will read.
Value& conv_integer(Call& call) {
  Builder& builder = call.builder;
  Value &x = call.input(), &weights = call.input(1);
  const auto stand_in = [&](const Value& value) {
    return &expand(builder, builder.scalar(1), value.shape);
  };
  const Value& y = lower_as(call, kWindows, "Conv", {stand_in(x), stand_in(weights)});
  Value& zeros = call.optional(3) != nullptr ? along_axis(builder, call.input(3), weights.shape, 0)
                                             : builder.scalar(0, weights.type);
  if (!call.ok()) return builder.nothing();
  return exact_sums(call, y.producer->attributes<Conv>(), x, weights, zeros, y.shape);
}

// A pointwise layer, with a group for each matrix on the right.
Value& matmul_integer(Call& call) {
  Builder& builder = call.builder;
  const Shape &left = call.input().shape, &right = call.input(1).shape;
  if (left.rank == 0 || right.rank == 0) return call.misshapen() << "cannot take a single number";
  Value& a = left.rank == 1 ? reshape(builder, call.input(), {1, left[0]}) : call.input();
  Value& b = right.rank == 1 ? reshape(builder, call.input(1), {right[0], 1}) : call.input(1);
  const std::int64_t depth = left[left.rank - 1];
  if (!call.ok() || depth != b.shape[b.shape.rank - 2])
    return call.misshapen() << "cannot multiply " << left << " by " << right;
  const Shape whole = common_shape(builder, collapsed(a.shape, 1U << (a.shape.rank - 1)),
                                   collapsed(b.shape, 1U << (b.shape.rank - 2)));
  if (!builder.check(whole)) return builder.nothing();
  const int row_axis = whole.rank - 2;
  const Shape shape =
      without(whole, (Axes{left.rank == 1} | Axes{right.rank == 1} << 1) << row_axis);
  if (depth == 0 || whole.elements() == 0)
    return expand(builder, builder.scalar(0, SC_ELEMENT_INT32), shape);

  const std::int64_t columns = whole[row_axis + 1];
  const std::int64_t groups = b.shape.rank > 2 ? whole.elements() / whole.elements(row_axis) : 1;
  const std::int64_t rows = whole.elements() / columns / groups;
  // Each matrix, transposed, with one below the other.
  const auto stacked = [&](Value& value, std::int64_t height, std::int64_t width,
                           bool is_shared) -> Value& {
    Shape all = whole;
    all[row_axis] = height, all[row_axis + 1] = width;
    Value& each = expand(builder, value, is_shared ? Shape{height, width} : all);
    Value& turned = swap_last_axes(
        builder, reshape(builder, each, {groups, each.shape.elements() / groups / width, width}));
    return reshape(builder, turned, {1, groups * width, turned.shape[2]});
  };
  const bool is_shared = b.shape.rank == 2;
  Value& weights =
      reshape(builder, stacked(b, depth, columns, is_shared), {groups * columns, depth, 1});
  Value& zeros = call.optional(3) != nullptr ? stacked(call.input(3), 1, columns, is_shared)
                                             : builder.scalar(0, b.type);
  Value& y = exact_sums(call, {.window = {.rank = 1}, .groups = groups},
                        stacked(a, whole[row_axis], depth, false), weights, zeros,
                        {1, groups * columns, rows});
  return reshape(builder, swap_last_axes(builder, reshape(builder, y, {groups, columns, rows})),
                 shape);
}

constexpr Lowering kAll[] = {
    {"ConvInteger", 2, 4, conv_integer},
    {"MatMulInteger", 2, 4, matmul_integer},
    {"QLinearConv", 8, 9, qlinear_conv},
    {"QLinearMatMul", 8, 8, qlinear_matmul},
    {"com.microsoft.QGemm", 6, 9, qgemm},
    {"com.microsoft.QLinearAdd", 2, 8, qlinear_binary<Binary::kAdd>},
    {"com.microsoft.QLinearAveragePool", 2, 5, qlinear_pool<false>},
    {"com.microsoft.QLinearConcat", 5, kAnyCount, qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 5, 5, qlinear_pool<true>},
    {"com.microsoft.QLinearLeakyRelu", 2, 5, qlinear_leaky_relu},
    {"com.microsoft.QLinearMul", 2, 8, qlinear_binary<Binary::kMul>},
    {"com.microsoft.QLinearSigmoid", 2, 5, qlinear_sigmoid},
    {"com.microsoft.QLinearSoftmax", 2, 5, qlinear_softmax},
    {"com.microsoft.QLinearWhere", 9, 9, qlinear_where},
};

}  // namespace

constinit const Family kQuantizedLayers = {"quantized_layers", kAll};

}  // namespace specconv::onnx

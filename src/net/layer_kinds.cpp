// Each kind of sc_layer in terms of the primitives, and the parts of parts.h that name them.
#include "base/scalar.hpp"
#include "net/layer_builder.hpp"

namespace specconv::net {
namespace {

constexpr std::int64_t kLargestWindow = 1024;

// Changes `shape` from the input's to the output's, but for the channels.
Window read_window(LayerBuilder& builder, Shape& shape) {
  const sc_layer& given = builder.given;
  const bool pools = given.kind != SC_LAYER_CONV;
  const Shape input = shape;
  Window window{.rank = 2, .lane_axis = builder.net.lane_axis};
  for (int a = 0; a < 2; ++a) {
    const std::int64_t taps = given.kernel[a], padding = given.padding[a];
    const std::int64_t stride = given.stride[a] != 0 ? given.stride[a] : pools ? taps : 1;
    if (!builder.check_field("kernel", taps, 1, kLargestWindow) ||
        !builder.check_field("stride", stride, 1, kLargestWindow) ||
        !builder.check_field("dilation", given.dilation[a], 1, pools ? 1 : kLargestWindow) ||
        !builder.check_field("padding", padding, 0, pools ? taps / 2 : kLargestWindow))
      break;
    // No window of a pooling may lie wholly outside the image.
    const std::int64_t most_extra = !pools                            ? kLargestWindow
                                    : given.kind == SC_LAYER_MAX_POOL ? taps - 1 - padding
                                                                      : 0;
    if (!builder.check_field("extra_padding", given.extra_padding[a], 0, most_extra)) break;
    const Window::Axis& axis = window.axis[a] = {taps, stride, given.dilation[a], padding,
                                                 padding + given.extra_padding[a]};
    const std::int64_t room = axis.before + input[2 + a] + axis.after - axis.reach();
    if (room < 0) {
      builder.refuse(SC_INVALID_SHAPE)
          << "its " << ShapeText{given.kernel, 2} << " kernel does not fit in its input of "
          << input.sample_text();
    }
    shape[2 + a] = room / stride + 1;
  }
  return window;
}

// The layer's weights, viewed as `shape`. Their first values lie within Glorot's bound.
Value& add_kernels(LayerBuilder& builder, Tensor weights, std::int64_t fan_out,
                   const Shape& shape) {
  builder.count_tensors((builder.given.flags & SC_LAYER_NO_BIAS) != 0 ? 1 : 2);
  weights.role = "weight";
  weights.bound = square_root(6 / static_cast<double>(weights.shape.elements(1) + fan_out));
  return builder.add_tensor(0, weights, shape);
}

// Null if the layer has none.
Value* add_bias(LayerBuilder& builder, const Shape& shape) {
  if (builder.layer().tensors.size() < 2) return nullptr;
  return &builder.add_tensor(1, {"bias", {builder.given.outputs}}, shape);
}

Value& add_product(LayerBuilder& builder, const Tensor& weights, std::int64_t fan_out) {
  Value& x = *builder.inputs[0];
  const std::int64_t outputs = builder.given.outputs, inputs = x.shape.sample_elements();
  Value& rows = reshape(builder, x, {x.shape.samples(), inputs});
  Value& y = times_rows(builder, rows, add_kernels(builder, weights, fan_out, {outputs, inputs}));
  Value* const bias = add_bias(builder, {outputs});
  return bias != nullptr ? combine(builder, Binary::kAdd, y, *bias) : y;
}

Value& add_linear(LayerBuilder& builder) {
  const std::int64_t outputs = builder.given.outputs;
  if (!builder.check_field("outputs", outputs, 1, kLargestSide)) return builder.nothing();
  return add_product(builder, {.shape = {outputs, builder.inputs[0]->shape.sample_elements()}},
                     outputs);
}

Value& add_conv(LayerBuilder& builder) {
  const sc_layer& given = builder.given;
  Value& x = builder.image();
  Shape shape = x.shape;
  const Conv conv{.window = read_window(builder, shape), .groups = given.groups};
  const std::int64_t inputs = x.shape.channels(), outputs = shape[1] = given.outputs;
  if (!builder.check_field("outputs", outputs, 1, kLargestSide) ||
      !builder.check_field("groups", conv.groups, 1, kLargestSide))
    return builder.nothing();
  if (inputs % conv.groups != 0 || outputs % conv.groups != 0) {
    return builder.refuse(SC_INVALID_SHAPE) << conv.groups << " groups do not divide its " << inputs
                                            << " inputs and " << outputs << " outputs";
  }
  const Tensor weights{.shape = {outputs, inputs / conv.groups, given.kernel[0], given.kernel[1]},
                       .connections = given.connections};
  if (given.connections != nullptr &&
      static_cast<std::int64_t>(given.connections_bytes) != outputs * weights.shape[1]) {
    return builder.refuse(SC_INVALID_SHAPE)
           << "its connection table has " << given.connections_bytes << " entries but must be "
           << ShapeText{weights.shape.sizes, 2};
  }
  const std::int64_t fan_out = outputs / conv.groups * weights.shape.pixels();
  const bool is_padded = conv.window.axis[0].after + conv.window.axis[1].after > 0;
  if (conv.groups == 1 && !is_padded && weights.shape.pixels() == x.shape.pixels())
    return add_product(builder, weights, fan_out);
  // Shards win while channels are too few to fill vectors.
  constexpr std::int64_t kMostChannelPairs = 16 * 32;
  builder.layer().suits_shards = inputs * outputs <= kMostChannelPairs;
  Value& kernels = add_kernels(builder, weights, fan_out, weights.shape);
  return builder.compute(kConv, {&x, &kernels, nullptr, add_bias(builder, {outputs, 1, 1})}, &conv,
                         shape);
}

Value& add_pooling(LayerBuilder& builder) {
  Value& x = builder.image();
  Shape shape = x.shape;
  const Pooling pooling{read_window(builder, shape), builder.given.kind == SC_LAYER_MAX_POOL, true};
  return builder.compute(kPool, {&x}, &pooling, shape);
}

Value& add_global_mean(LayerBuilder& builder) {
  return average(builder, Reduction::kSum, builder.image(), axes_between(2, 4));
}

Value& add_relu(LayerBuilder& builder) {
  Value& x = *builder.inputs[0];
  Value& y = apply(builder, {Unary::kClip, 0, __builtin_inf()}, x);
  if (!builder.is_training() || (builder.given.flags & SC_LAYER_STRAIGHT_THROUGH) == 0) return y;
  return combine(builder, Binary::kAdd, x, detach(builder, combine(builder, Binary::kSub, y, x)));
}

template <Unary kKind>
Value& add_function(LayerBuilder& builder) {
  const double slope = builder.given.slope;
  if (!(slope >= 0 && slope <= 1))
    return builder.refuse(SC_INVALID_ARGUMENT) << "the slope must be 0 to 1";
  const Function function = kKind == Unary::kClip          ? Function{kKind, 0, 6}
                            : kKind == Unary::kHardSigmoid ? Function{kKind, 1.0 / 6, 0.5}
                                                           : Function{kKind, slope};
  return apply(builder, function, *builder.inputs[0]);
}

// The scale and the bias, viewed as `shape`. They are the first of the layer's `count` tensors.
Affine add_affine(LayerBuilder& builder, int count, const Shape& shape) {
  const double epsilon = builder.given.epsilon != 0 ? builder.given.epsilon : 1e-5;
  if (!(epsilon >= 1e-30 && epsilon < 1))
    builder.refuse(SC_INVALID_ARGUMENT) << "epsilon must be at least 1e-30 and below 1";
  builder.layer().suits_shards = false;
  builder.count_tensors(count);
  const Shape vector{shape.elements()};
  return {builder.add_tensor(0, {.role = "weight", .shape = vector, .constant = 1}, shape),
          builder.add_tensor(1, {"bias", vector}, shape), epsilon};
}

Value& add_batch_norm(LayerBuilder& builder) {
  Value& x = *builder.inputs[0];
  const Shape vector{x.shape.channels()}, shape = collapsed(x.shape, ~2U);
  const Affine affine = add_affine(builder, 4, shape);
  return builder.normalize_batch(
      x, affine,
      {builder.add_tensor(2, {"running_mean", vector, false}, shape),
       builder.add_tensor(
           3, {.role = "running_var", .shape = vector, .is_parameter = false, .constant = 1},
           shape)});
}

Value& add_layer_norm(LayerBuilder& builder) {
  constexpr int kChannelsLast[] = {0, 2, 3, 1}, kChannelsFirst[] = {0, 3, 1, 2};
  Value& x = transpose(builder, builder.image(), kChannelsLast);
  Value& y = normalize_layer(builder, x, 3, add_affine(builder, 2, {x.shape[3]}));
  return transpose(builder, y, kChannelsFirst);
}

Value& add_dropout(LayerBuilder& builder) {
  const Dropout dropout{builder.given.rate, static_cast<std::uint64_t>(builder.number) + 1};
  if (!(dropout.rate >= 0 && dropout.rate < 1))
    return builder.refuse(SC_INVALID_ARGUMENT) << "the rate must be at least 0 and below 1";
  if (!builder.is_training()) return *builder.inputs[0];
  Value* const inputs[] = {builder.inputs[0],
                           &builder.add_input(SC_ELEMENT_INT64, {3}, kDropoutKey)};
  return builder.move(kDropout, inputs, &dropout, inputs[0]->shape);
}

Value& refuse_pair(LayerBuilder& builder, const Value& a, const char* verb, const Value& b) {
  return builder.refuse(SC_INVALID_SHAPE) << a.shape.sample_text() << verb << b.shape.sample_text();
}

Value& add_sum(LayerBuilder& builder) {
  Value &a = builder.image(0), &b = builder.image(1);
  if (a.shape != b.shape) return refuse_pair(builder, a, " cannot be added to ", b);
  return combine(builder, Binary::kAdd, a, b);
}

Value& add_gate(LayerBuilder& builder) {
  Value *whole = &builder.image(0), *gate = &builder.image(1);
  if (whole->shape.pixels() < gate->shape.pixels()) std::swap(whole, gate);
  if (gate->shape != whole->shape && gate->shape != collapsed(whole->shape, axes_between(2, 4)))
    return refuse_pair(builder, *whole, " cannot be multiplied by ", *gate);
  return combine(builder, Binary::kMul, *whole, *gate);
}

Value& add_concatenation(LayerBuilder& builder) {
  Value* const parts[] = {&builder.image(0), &builder.image(1)};
  if (collapsed(parts[0]->shape, 2U) != collapsed(parts[1]->shape, 2U))
    return refuse_pair(builder, *parts[0], " cannot be joined to ", *parts[1]);
  return concatenate(builder, parts, 1);
}

// In the order of their constants.
constexpr LayerKind kLayerKinds[] = {
    {SC_LAYER_CONV, add_conv, 6, 2},
    {SC_LAYER_LINEAR, add_linear, 5, 2},
    {SC_LAYER_MAX_POOL, add_pooling, 3},
    {SC_LAYER_AVERAGE_POOL, add_pooling, 3},
    {SC_LAYER_GLOBAL_AVERAGE_POOL, add_global_mean, 2},
    {SC_LAYER_RELU, add_relu},
    {SC_LAYER_TANH, add_function<Unary::kTanh>},
    {SC_LAYER_BATCH_NORM, add_batch_norm, 7, 4},
    {SC_LAYER_ADD, add_sum, 3, 0, 2},
    {SC_LAYER_DROPOUT, add_dropout},
    {SC_LAYER_MULTIPLY, add_gate, 3, 0, 2},
    {SC_LAYER_CONCAT, add_concatenation, 3, 0, 2},
    {SC_LAYER_LAYER_NORM, add_layer_norm, 10, 2},
    {SC_LAYER_RELU6, add_function<Unary::kClip>},
    {SC_LAYER_LEAKY_RELU, add_function<Unary::kLeakyRelu>},
    {SC_LAYER_SIGMOID, add_function<Unary::kSigmoid>},
    {SC_LAYER_HARD_SIGMOID, add_function<Unary::kHardSigmoid>},
    {SC_LAYER_SILU, add_function<Unary::kSwish>},
    {SC_LAYER_HARD_SWISH, add_function<Unary::kHardSwish>},
    {SC_LAYER_GELU, add_function<Unary::kGelu>},
};

// Copies of the table's lines, so that a part links no other line's function.
template <sc_layer_kind... kKinds>
constexpr LayerKind kLines[] = {kLayerKinds[kKinds - 1]...};
template <sc_layer_kind... kKinds>
constexpr sc_part kPart = {kLines<kKinds...>, sizeof...(kKinds)};

}  // namespace

constinit const sc_part kEveryLayer = {kLayerKinds, std::size(kLayerKinds)};

}  // namespace specconv::net

using specconv::net::kPart;

constinit const sc_part sc_part_conv = kPart<SC_LAYER_CONV, SC_LAYER_LINEAR>;
constinit const sc_part sc_part_max_pool = kPart<SC_LAYER_MAX_POOL>;
constinit const sc_part sc_part_average_pool = kPart<SC_LAYER_AVERAGE_POOL>;
constinit const sc_part sc_part_global_average_pool = kPart<SC_LAYER_GLOBAL_AVERAGE_POOL>;
constinit const sc_part sc_part_relu = kPart<SC_LAYER_RELU>;
constinit const sc_part sc_part_tanh = kPart<SC_LAYER_TANH>;
constinit const sc_part sc_part_curves =
    kPart<SC_LAYER_RELU6, SC_LAYER_LEAKY_RELU, SC_LAYER_SIGMOID, SC_LAYER_HARD_SIGMOID,
          SC_LAYER_SILU, SC_LAYER_HARD_SWISH, SC_LAYER_GELU>;
constinit const sc_part sc_part_batch_norm = kPart<SC_LAYER_BATCH_NORM>;
constinit const sc_part sc_part_layer_norm = kPart<SC_LAYER_LAYER_NORM>;
constinit const sc_part sc_part_add = kPart<SC_LAYER_ADD>;
constinit const sc_part sc_part_multiply = kPart<SC_LAYER_MULTIPLY>;
constinit const sc_part sc_part_concat = kPart<SC_LAYER_CONCAT>;
constinit const sc_part sc_part_dropout = kPart<SC_LAYER_DROPOUT>;

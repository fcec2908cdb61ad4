#include "net/layer_kinds.hpp"

#include "base/scalar.hpp"
#include "net/parts.hpp"
#include "ops/operators.hpp"

namespace specconv::net {
namespace {

using graph::Shape;
using kernels::Curve;
using ops::Window;

constexpr std::int64_t kLargestWindow = 1024;
constexpr std::size_t kMostInputs = 5;

sc_status check(const Draft& draft, const char* field, std::int64_t value, std::int64_t least,
                std::int64_t most) {
  if (least <= value && value <= most) return SC_OK;
  return draft.label.failure(draft.error, value < least ? SC_INVALID_ARGUMENT : SC_TOO_LARGE)
         << field << " is " << value << " but must be " << least << " to " << most;
}

// The node reads the layer's activations, and then its tensors.
sc_status add_node(Draft& draft, const void* attributes) {
  graph::Value* inputs[kMostInputs];
  std::size_t count = 0;
  for (graph::Value* activation : draft.activations) {
    if (activation != nullptr) inputs[count++] = activation;
  }
  for (Tensor& tensor : draft.layer.tensors) inputs[count++] = &tensor.value;
  draft.layer.node = &draft.graph.add(draft.pool, *draft.op, {inputs, count}, attributes);
  draft.layer.node->label = draft.label;
  return infer(*draft.layer.node, draft.error);
}

sc_status read_window(const Draft& draft, bool pooling, Window& window) {
  const sc_layer& given = draft.given;
  for (int axis = 0; axis < 2; ++axis) window.kernel[axis] = given.kernel[axis];
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t kernel = given.kernel[axis];
    window.stride[axis] = given.stride[axis] != 0 ? given.stride[axis] : pooling ? kernel : 1;
    window.dilation[axis] = given.dilation[axis];
    window.padding[axis] = given.padding[axis];
    SPECCONV_TRY(check(draft, "kernel", kernel, 1, kLargestWindow));
    SPECCONV_TRY(check(draft, "stride", window.stride[axis], 1, kLargestWindow));
    SPECCONV_TRY(check(draft, "dilation", window.dilation[axis], 1, pooling ? 1 : kLargestWindow));
    SPECCONV_TRY(
        check(draft, "padding", window.padding[axis], 0, pooling ? kernel / 2 : kLargestWindow));
    // No window of a pooling may lie wholly outside the image.
    const std::int64_t most_extra = !pooling ? kLargestWindow
                                    : given.kind == SC_LAYER_MAX_POOL
                                        ? kernel - 1 - window.padding[axis]
                                        : 0;
    window.extra_padding[axis] = given.extra_padding[axis];
    SPECCONV_TRY(check(draft, "extra_padding", window.extra_padding[axis], 0, most_extra));
    SPECCONV_TRY(window.check_fit(draft.activations[0]->shape, axis, draft.label, draft.error));
  }
  return SC_OK;
}

sc_status describe_weights_and_bias(Draft& draft, const ops::Conv& conv) {
  const std::int64_t inputs = draft.activations[0]->shape.channels();
  const std::int64_t outputs = draft.given.outputs;
  SPECCONV_TRY(check(draft, "outputs", outputs, 1, kLargestSide));
  SPECCONV_TRY(check(draft, "groups", conv.groups, 1, kLargestSide));
  if (inputs % conv.groups != 0 || outputs % conv.groups != 0) {
    return draft.label.failure(draft.error, SC_INVALID_SHAPE)
           << conv.groups << " groups do not divide its " << inputs << " inputs and " << outputs
           << " outputs";
  }
  std::span<Tensor>& tensors = draft.layer.tensors;
  const Shape shape{outputs, inputs / conv.groups, conv.window.kernel[0], conv.window.kernel[1]};
  tensors[0] = {.value = {.shape = shape}, .role = "weight"};
  tensors[1] = {.value = {.shape = {outputs}}, .role = "bias"};
  if ((draft.given.flags & SC_LAYER_NO_BIAS) != 0) tensors = tensors.first(1);
  return SC_OK;
}

double glorot_bound(const Tensor& weights, std::int64_t fan_out) {
  return square_root(6 / static_cast<double>(weights.value.shape.elements(1) + fan_out));
}

sc_status add_conv(Draft& draft) {
  const sc_layer& given = draft.given;
  ops::Conv conv{.groups = given.groups};
  SPECCONV_TRY(read_window(draft, false, conv.window));
  SPECCONV_TRY(describe_weights_and_bias(draft, conv));
  Tensor& weights = draft.layer.tensors[0];
  const Shape& shape = weights.value.shape;
  if (given.connections != nullptr &&
      static_cast<std::int64_t>(given.connections_bytes) != shape[0] * shape[1]) {
    return draft.label.failure(draft.error, SC_INVALID_SHAPE)
           << "its connection table has " << given.connections_bytes << " entries but must be "
           << ShapeText{shape.sizes, 2};
  }
  weights.connections = given.connections;
  weights.bound = glorot_bound(weights, shape[0] / conv.groups * shape.elements(2));
  return add_node(draft, &conv);
}

// A convolution that covers its input flattens it in the right order, whatever the layout.
sc_status add_linear(Draft& draft) {
  const ops::Conv conv{Window::covering(draft.activations[0]->shape)};
  SPECCONV_TRY(describe_weights_and_bias(draft, conv));
  Tensor& weights = draft.layer.tensors[0];
  weights.is_matrix = true;
  weights.bound = glorot_bound(weights, draft.given.outputs);
  return add_node(draft, &conv);
}

sc_status add_pooling(Draft& draft) {
  ops::Pooling pooling;
  SPECCONV_TRY(read_window(draft, true, pooling.window));
  return add_node(draft, &pooling);
}

sc_status add_plain(Draft& draft) { return add_node(draft, nullptr); }

sc_status add_relu(Draft& draft) {
  if ((draft.given.flags & SC_LAYER_STRAIGHT_THROUGH) != 0) draft.op = &ops::kStraightThroughRelu;
  return add_plain(draft);
}

template <Curve kCurve>
sc_status add_curve(Draft& draft) {
  const ops::Activation activation{kCurve, draft.given.slope};
  if (activation.leak >= 0 && activation.leak <= 1) return add_node(draft, &activation);
  return draft.label.failure(draft.error, SC_INVALID_ARGUMENT) << "the slope must be 0 to 1";
}

sc_status describe_normalization(Draft& draft, double& epsilon) {
  const graph::Value each_channel{.shape = {draft.activations[0]->shape.channels()}};
  const Tensor all[] = {
      {.value = each_channel, .role = "weight", .constant = 1},
      {.value = each_channel, .role = "bias"},
      {.value = each_channel, .role = "running_mean", .is_parameter = false},
      {.value = each_channel, .role = "running_var", .is_parameter = false, .constant = 1}};
  for (std::size_t i = 0; i < draft.layer.tensors.size(); ++i) draft.layer.tensors[i] = all[i];
  if (draft.given.epsilon != 0) epsilon = draft.given.epsilon;
  if (epsilon >= 1e-30 && epsilon < 1) return SC_OK;
  return draft.label.failure(draft.error, SC_INVALID_ARGUMENT)
         << "epsilon must be at least 1e-30 and below 1";
}

sc_status add_batch_norm(Draft& draft) {
  ops::BatchNormalization norm;
  norm.is_fixed = draft.is_frozen || (draft.given.flags & SC_LAYER_FIXED_STATISTICS) != 0;
  SPECCONV_TRY(describe_normalization(draft, norm.epsilon));
  return add_node(draft, &norm);
}

sc_status add_layer_norm(Draft& draft) {
  ops::LayerNormalization norm;
  SPECCONV_TRY(describe_normalization(draft, norm.epsilon));
  return add_node(draft, &norm);
}

sc_status add_dropout(Draft& draft) {
  const ops::Dropout dropout{draft.given.rate, static_cast<std::uint64_t>(draft.label.number) + 1};
  return add_node(draft, &dropout);
}

// In the order of their constants.
constexpr LayerKind kLayerKinds[] = {
    {SC_LAYER_CONV, ops::kConv, add_conv, 2},
    {SC_LAYER_LINEAR, ops::kConv, add_linear, 2},
    {SC_LAYER_MAX_POOL, ops::kMaxPool, add_pooling},
    {SC_LAYER_AVERAGE_POOL, ops::kAveragePool, add_pooling},
    {SC_LAYER_GLOBAL_AVERAGE_POOL, ops::kGlobalAveragePool, add_plain},
    {SC_LAYER_RELU, ops::kRelu, add_relu},
    {SC_LAYER_TANH, ops::kTanh, add_plain},
    {SC_LAYER_BATCH_NORM, ops::kBatchNormalization, add_batch_norm, 4},
    {SC_LAYER_ADD, ops::kAdd, add_plain, 0, 2},
    {SC_LAYER_DROPOUT, ops::kDropout, add_dropout},
    {SC_LAYER_MULTIPLY, ops::kMultiply, add_plain, 0, 2},
    {SC_LAYER_CONCAT, ops::kConcat, add_plain, 0, 2},
    {SC_LAYER_LAYER_NORM, ops::kLayerNormalization, add_layer_norm, 2},
    {SC_LAYER_RELU6, ops::kActivation, add_curve<Curve::kRelu6>},
    {SC_LAYER_LEAKY_RELU, ops::kActivation, add_curve<Curve::kLeakyRelu>},
    {SC_LAYER_SIGMOID, ops::kActivation, add_curve<Curve::kSigmoid>},
    {SC_LAYER_HARD_SIGMOID, ops::kActivation, add_curve<Curve::kHardSigmoid>},
    {SC_LAYER_SILU, ops::kActivation, add_curve<Curve::kSilu>},
    {SC_LAYER_HARD_SWISH, ops::kActivation, add_curve<Curve::kHardSwish>},
    {SC_LAYER_GELU, ops::kActivation, add_curve<Curve::kGelu>},
};

// The kinds of that table, with the forward part of their operator.
template <const graph::Operator& kOp, sc_layer_kind... kKinds>
constexpr LayerKind kForward[] = {
    {kKinds, kOp, kKinds == SC_LAYER_RELU ? add_plain : kLayerKinds[kKinds - 1].add,
     kLayerKinds[kKinds - 1].tensors, kLayerKinds[kKinds - 1].activations}...};

}  // namespace

constinit const sc_part kEveryLayer = {kLayerKinds};

const LayerKind* find_layer_kind(Parts parts, sc_layer_kind kind) {
  for (; *parts != nullptr; ++parts) {
    for (const LayerKind& entry : (*parts)->kinds) {
      if (entry.kind == kind) return &entry;
    }
  }
  return nullptr;
}

}  // namespace specconv::net

using namespace specconv::ops::forward_only;
using specconv::net::kForward;

constinit const sc_part sc_part_conv = {kForward<kConv, SC_LAYER_CONV, SC_LAYER_LINEAR>};
constinit const sc_part sc_part_max_pool = {kForward<kMaxPool, SC_LAYER_MAX_POOL>};
constinit const sc_part sc_part_average_pool = {kForward<kAveragePool, SC_LAYER_AVERAGE_POOL>};
constinit const sc_part sc_part_global_average_pool = {
    kForward<kGlobalAveragePool, SC_LAYER_GLOBAL_AVERAGE_POOL>};
constinit const sc_part sc_part_relu = {kForward<kRelu, SC_LAYER_RELU>};
constinit const sc_part sc_part_tanh = {kForward<kTanh, SC_LAYER_TANH>};
constinit const sc_part sc_part_curves = {
    kForward<kActivation, SC_LAYER_RELU6, SC_LAYER_LEAKY_RELU, SC_LAYER_SIGMOID,
             SC_LAYER_HARD_SIGMOID, SC_LAYER_SILU, SC_LAYER_HARD_SWISH, SC_LAYER_GELU>};
constinit const sc_part sc_part_batch_norm = {kForward<kBatchNormalization, SC_LAYER_BATCH_NORM>};
constinit const sc_part sc_part_layer_norm = {kForward<kLayerNormalization, SC_LAYER_LAYER_NORM>};
constinit const sc_part sc_part_add = {kForward<kAdd, SC_LAYER_ADD>};
constinit const sc_part sc_part_multiply = {kForward<kMultiply, SC_LAYER_MULTIPLY>};
constinit const sc_part sc_part_concat = {kForward<kConcat, SC_LAYER_CONCAT>};
constinit const sc_part sc_part_dropout = {kForward<kDropout, SC_LAYER_DROPOUT>};

// Convolutions and matrix products, with their epilogue.
#include <utility>

#include "ops/primitives/conv_problem.hpp"
#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

int channel_axis(const Node& node) {
  return node.attributes<Conv>().channel_axis(node.output().shape);
}

int lane_axis(const Node& node) { return node.attributes<Conv>().lane_axis(node.output().shape); }

// Room for the scale or the bias, should its numbers not lie side by side.
std::int64_t vector_bytes(const Node& node) {
  const int axis = channel_axis(node);
  const auto is_dense = [&](Conv::Input input) {
    return !node.has_input(input) ||
           broadcast_strides(node.input(input), node.output().shape)[axis] == 1;
  };
  if (is_dense(Conv::kScale) && is_dense(Conv::kBias)) return 0;
  return whole_lines(node.output().shape[axis] * element_bytes(node.input(Conv::kW).type));
}

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  const auto& conv = node.attributes<Conv>();
  const Value &x = node.input(Conv::kX), &weights = node.input(Conv::kW), &y = node.output();
  const sc_passes pass =
      conv.kind == Conv::Kind::kTransposed ? SC_PASS_INPUT_GRAD : SC_PASS_FORWARD;
  ConvJob job{problem_of(conv, x, weights, y),
              types_of(conv, x, y, x),
              options_for(node, conv, target, pass),
              weights,
              node.label.name,
              false};
  // The owner of a piece is a group's rings, or else the whole tensor.
  const auto is_cached = [&](const Value& value) {
    const sc_machine& machine = target.machine;
    return std::cmp_less(value.place.owner->bytes() / machine.threads, machine.l2_bytes * 3 / 4);
  };
  job.cached = {is_cached(x), is_cached(y)};
  return plan_job(node, job, target, 2 * vector_bytes(node), needs, error);
}

// The scale or the bias, as one number for each channel.
const void* channel_vector(const Node& node, const Frame& frame, Conv::Input input) {
  const Tensor given = broadcast_input(frame, node, input);
  const int axis = channel_axis(node);
  if (given.data == nullptr || given.strides[axis] == 1) return given.data;
  std::byte* const dense = frame.scratch() + (input - Conv::kScale) * vector_bytes(node);
  run_copy(frame, {node.output().shape[axis]}, {given.data, {{given.strides[axis]}}, given.type},
           {dense, {{1}}, given.type});
  return dense;
}

sc_activation activation_of(Function function) {
  switch (function.kind) {
    case Unary::kClip:
      return function.alpha <= function.beta ? SC_ACTIVATION_CLIP : SC_ACTIVATION_NONE;
    case Unary::kLeakyRelu:
      return SC_ACTIVATION_LEAKY_RELU;
    case Unary::kHardSwish:
      return SC_ACTIVATION_HARD_SWISH;
    case Unary::kSwish:
      return SC_ACTIVATION_SILU;
    default:
      return SC_ACTIVATION_NONE;
  }
}

void run(const Node& node, const Frame& frame) {
  const Value& output = node.output();
  const auto& conv = node.attributes<Conv>();
  const Tensor result = tensor_of(frame, output);
  const Tensor residual = broadcast_input(frame, node, Conv::kResidual);
  const bool is_fused =
      residual.data == nullptr ||
      (residual.type == output.type && have_same_strides(node.input(Conv::kResidual), output));

  sc_conv_epilogue epilogue = SC_CONV_EPILOGUE_INIT;
  epilogue.scale = channel_vector(node, frame, Conv::kScale);
  if (is_fused) {
    epilogue.residual = residual.data;
    epilogue.activation = activation_of(conv.function);
    epilogue.low = epilogue.slope = conv.function.alpha;
    epilogue.high = conv.function.beta;
    if (conv.gain != 1 || conv.offset != 0) {
      epilogue.activation = SC_ACTIVATION_SCALED_HARD_SWISH;
      epilogue.slope = conv.gain;
      epilogue.offset = conv.offset;
    }
  }
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.input = tensors.output_grad = frame.address(node.input(Conv::kX));
  tensors.weight = frame.address(node.input(Conv::kW));
  tensors.bias = tensors.input_grad_bias = channel_vector(node, frame, Conv::kBias);
  tensors.output = tensors.input_grad = result.data;
  tensors.prepared = frame.prepared(node);
  tensors.epilogue = &epilogue;
  run_job(node, output, tensors, frame, 2 * vector_bytes(node));
  if (!is_fused)
    run_map(frame, {Binary::kAdd, conv.function}, output.shape, {result, result, residual});
}

// A depthwise layer has too little arithmetic to pay for a pass that turns its result back. So
// where it is given rows, and its readers want those too, it writes them.
void place(const Node& node) {
  const int rows = node.output().shape.rank - 1;
  const std::int64_t groups = node.attributes<Conv>().groups;
  const bool keeps_rows = groups > 1 && groups == node.input().shape[1] &&
                          fastest_axis(node.input()) == rows &&
                          node.output().place.wanted_axis == rows;
  give_own_memory(node.output(), keeps_rows ? rows : lane_axis(node));
}

void request(const Node& node) {
  want_fastest(node.input(Conv::kX), lane_axis(node));
  if (node.has_input(Conv::kResidual)) want_fastest(node.input(Conv::kResidual), lane_axis(node));
}

}  // namespace

bool has_epilogue_for(Function function) { return activation_of(function) != SC_ACTIVATION_NONE; }

constexpr Operator kConv{
    .name = "Conv",
    .inputs = Conv::kInputs,
    .attribute_bytes = sizeof(Conv),
    .state_bytes = convolver_bytes,
    .plan = plan,
    .request = request,
    .place = place,
    .writes_any_strides = true,
    .can_fold = false,
    .method = method_of,
    .prepare = prepare_job,
    .run = run,
};

}  // namespace specconv::ops

// Convolutions and matrix products, with their epilogue.
#include "conv/passes.hpp"
#include "ops/strided/conv_problem.hpp"
#include "ops/strided/loops.hpp"
#include "ops/strided/weight_store.hpp"

namespace specconv::ops::strided {
namespace {

struct State {
  sc_conv_plan plan;
  PreparedWeights* prepared;  // or null
};

State& state_of(const Node& node) { return *static_cast<State*>(node.state); }

int channel_axis(const Node& node) {
  return node.attributes<Conv>().channel_axis(node.output().shape);
}

// Room for the scale and the bias, should they not lie side by side.
std::int64_t vector_bytes(const Node& node) {
  return whole_lines(node.output().shape[channel_axis(node)] * element_bytes(node.output().type));
}

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  const auto& conv = node.attributes<Conv>();
  State& state = *new (node.state) State{};
  if (node.output().shape.elements() == 0) return SC_OK;
  const sc_conv_options options =
      options_for(node, conv, target,
                  conv.kind == Conv::Kind::kTransposed ? SC_PASS_INPUT_GRAD : SC_PASS_FORWARD);
  const Value& weights = node.input(Conv::kW);
  const sc_conv_problem problem = problem_of(conv, node.input(Conv::kX), weights, node.output());
  const conv::TensorTypes types =
      types_of(conv, node.input(Conv::kX), node.output(), node.input(Conv::kX));
  sc_error cause;
  sc_status status = SC_OK;
  if (weights.is_constant()) {
    const Place& home = weights.place.owner->place;
    status = target.store->plan(
        problem, types, options,
        static_cast<const std::byte*>(home.constant) + target.bytes_of(weights.place.offset),
        home.is_borrowed, state.plan, state.prepared, &cause);
  } else {
    status = conv::make_plan(&problem, &options, {}, state.plan, &cause, &types);
  }
  if (status != SC_OK) return node.label.failure(error, status) << cause.message;
  needs.scratch_bytes =
      2 * vector_bytes(node) + static_cast<std::int64_t>(state.plan.workspace_bytes);
  return SC_OK;
}

template <class P>
sc_context context_for(const Node& node, const Frame<P>& frame) {
  sc_context context = frame.context;
  context.workspace = static_cast<std::byte*>(context.workspace) + 2 * vector_bytes(node);
  context.workspace_bytes -= 2 * vector_bytes(node);
  return context;
}

template <class P>
void prepare(const Node& node, const Frame<P>& frame) {
  const State& state = state_of(node);
  if (state.prepared == nullptr || state.prepared->is_ready) return;
  conv::prepare(state.plan, state.prepared->weights, state.prepared->memory,
                context_for(node, frame), frame.kernels);
  state.prepared->is_ready = true;
}

// The scale or the bias, as one number for each channel.
template <class P>
const void* channel_vector(const Node& node, const Frame<P>& frame, Conv::Input input) {
  const Tensor given = broadcast_input(frame, node, input);
  const int axis = channel_axis(node);
  if (given.data == nullptr || given.strides[axis] == 1) return given.data;
  auto* const dense = static_cast<std::byte*>(frame.context.workspace) +
                      (input - Conv::kScale) * vector_bytes(node);
  run_copy(frame, {node.output().shape[axis]}, kElementOf<P>, {given.data, {{given.strides[axis]}}},
           {dense, {{1}}});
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

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  const Value& output = node.output();
  if (output.shape.elements() == 0) return;
  const auto& conv = node.attributes<Conv>();
  const State& state = state_of(node);
  const Tensor result = tensor_of(frame, output);
  const Tensor residual = broadcast_input(frame, node, Conv::kResidual);
  const bool is_fused =
      residual.data == nullptr || (residual.is_narrow == output.is_narrow &&
                                   have_same_strides(node.input(Conv::kResidual), output));

  sc_conv_epilogue epilogue = SC_CONV_EPILOGUE_INIT;
  epilogue.scale = channel_vector(node, frame, Conv::kScale);
  if (is_fused) {
    epilogue.residual = residual.data;
    epilogue.activation = activation_of(conv.function);
    epilogue.low = epilogue.slope = conv.function.alpha;
    epilogue.high = conv.function.beta;
  }
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.input = tensors.output_grad = frame.address(node.input(Conv::kX));
  tensors.weight = frame.address(node.input(Conv::kW));
  tensors.bias = tensors.input_grad_bias = channel_vector(node, frame, Conv::kBias);
  tensors.output = tensors.input_grad = result.data;
  tensors.prepared = state.prepared != nullptr ? state.prepared->memory : nullptr;
  tensors.epilogue = &epilogue;
  conv::run_passes(state.plan, state.plan.passes, tensors, context_for(node, frame), frame.kernels);
  if (!is_fused)
    run_map(frame, {Binary::kAdd, conv.function}, output.shape, {result, result, residual});
}

void request(const Node& node) {
  want_fastest(node.input(Conv::kX), channel_axis(node));
  if (node.has_input(Conv::kResidual))
    want_fastest(node.input(Conv::kResidual), channel_axis(node));
}

}  // namespace

bool has_epilogue_for(Function function) { return activation_of(function) != SC_ACTIVATION_NONE; }

std::int64_t prepared_bytes_of(const Node& conv) {
  const PreparedWeights* prepared = state_of(conv).prepared;
  return prepared != nullptr ? prepared->bytes : 0;
}

constexpr Operator kConv{
    .name = "Conv",
    .inputs = Conv::kInputs,
    .attribute_bytes = sizeof(Conv),
    .state_bytes = [] { return sizeof(State); },
    .plan = plan,
    .request = request,
    .place = [](const Node& node) { give_own_memory(node.output(), channel_axis(node)); },
    .writes_any_strides = true,
    .algorithm = [](const Node& node, sc_passes) { return algorithm_of(state_of(node).plan); },
    .by_precision = {{prepare<Float32>, forward<Float32>}, {prepare<Float64>, forward<Float64>}},
};

}  // namespace specconv::ops::strided

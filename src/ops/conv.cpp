// Convolution, by a plan from src/conv.
#include "conv/forward_only.hpp"
#include "conv/passes.hpp"
#include "graph/frame.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

using enum Conv::Input;

// A node's state is this, and then the plan's memory.
struct State {
  sc_conv_plan* plan;
  std::size_t workspace_bytes;
  std::int64_t staged_elements;  // at the start of the scratch: gradients about to be accumulated
};

std::size_t state_bytes() { return sizeof(State) + sc_conv_plan_bytes(); }
State& state_of(const Node& node) { return *static_cast<State*>(node.state); }

sc_status infer_conv(const Node& node, sc_error* error) {
  const auto& [window, groups] = node.attributes<Conv>();
  SPECCONV_TRY(window.slide(node, error));
  const Shape& input = node.input(kX).shape;
  const Shape& weights = node.input(kW).shape;
  const Shape expected{weights[0], input.channels() / groups, window.kernel[0], window.kernel[1]};
  if (weights != expected || (node.has_input(kB) && node.input(kB).shape != Shape{weights[0]})) {
    return node.label.failure(error, SC_INVALID_SHAPE)
           << "its weights must be " << expected.text() << ", with a bias for each output or none";
  }
  node.output().shape[1] = weights[0];
  return SC_OK;
}

// Shards win while channels are too few to fill vectors.
Sharding sharding(const Node& node) {
  constexpr std::int64_t kMostChannelPairs = 16 * 32;
  const std::int64_t pairs = node.input().shape.channels() * node.output().shape.channels();
  return pairs <= kMostChannelPairs || is_matrix_product(node) ? Sharding::kSuits
                                                               : Sharding::kSlower;
}

sc_layout layout_of(const Value& value) {
  if (value.layout != Layout::kShard) return {SC_LAYOUT_CHANNELS_LAST, {}};
  const Shape& shape = value.shape;
  const std::int64_t lanes = shape.samples();
  return {SC_LAYOUT_STRIDED, {1, shape.pixels() * lanes, shape[3] * lanes, lanes}};
}

sc_conv_problem problem_of(const Node& node, sc_dtype dtype) {
  const auto& [window, groups] = node.attributes<Conv>();
  sc_conv_problem problem = SC_CONV_PROBLEM_INIT;
  problem.dtype = dtype;
  problem.groups = groups;
  for (int axis = 0; axis < 2 + Window::kAxes; ++axis) {
    problem.input_shape[axis] = node.input(kX).shape[axis];
    problem.weight_shape[axis] = node.input(kW).shape[axis];
  }
  for (int axis = 0; axis < Window::kAxes; ++axis) {
    problem.stride[axis] = window.stride[axis];
    problem.dilation[axis] = window.dilation[axis];
    problem.padding_before[axis] = window.padding[axis];
    problem.padding_after[axis] = window.padding[axis] + window.extra_padding[axis];
  }
  problem.input = layout_of(node.input(kX));
  problem.output = layout_of(node.output());
  return problem;
}

sc_passes backward_passes(const Node& node) {
  return (node.inputs[kX].needs_grad() ? SC_PASS_INPUT_GRAD : 0) |
         (node.inputs[kW].needs_grad() ? SC_PASS_WEIGHT_GRAD : 0) |
         (node.inputs[kB].needs_grad() ? SC_PASS_BIAS_GRAD : 0);
}

std::int64_t gradient_elements(const Node& node, int input) {
  return node.inputs[input].needs_grad() ? node.input(input).shape.elements() : 0;
}

sc_conv_options options_for(const Node& node, const Target& target) {
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  options.passes = SC_PASS_FORWARD | backward_passes(node);
  if (!is_matrix_product(node)) options.algorithm = target.algorithm;
  options.workspace_cap_bytes = lesser(options.workspace_cap_bytes, target.scratch_cap_bytes);
  options.machine = &target.machine;
  options.flags = (target.prepares ? SC_CONV_PREPARED : 0) |
                  (target.oblivious ? SC_CONV_OBLIVIOUS : 0) |
                  (target.allows_bfloat16 ? SC_CONV_ALLOW_BFLOAT16 : 0);
  return options;
}

sc_status plan_conv(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  const sc_conv_problem problem = problem_of(node, target.dtype);
  const sc_conv_options options = options_for(node, target);
  State& state = state_of(node);
  sc_error cause;
  const sc_status status =
      sc_conv_plan_init(&problem, &options, &state + 1, sc_conv_plan_bytes(), &state.plan, &cause);
  if (status != SC_OK) return node.label.failure(error, status) << cause.message;

  state.workspace_bytes = sc_conv_workspace_bytes(state.plan);
  state.staged_elements =
      target.accumulates ? gradient_elements(node, kW) + gradient_elements(node, kB) : 0;
  needs.capped_bytes = static_cast<std::int64_t>(state.workspace_bytes);
  needs.scratch_bytes = target.bytes_of(state.staged_elements) + needs.capped_bytes;
  if (target.prepares) {
    needs.prepared_bytes = static_cast<std::int64_t>(sc_conv_prepared_bytes(state.plan));
  }
  needs.kept_inputs = 2;
  return SC_OK;
}

sc_algorithm algorithm(const Node& node, sc_passes pass) {
  sc_conv_pass_info info = SC_CONV_PASS_INFO_INIT;
  const bool runs = sc_conv_describe(state_of(node).plan, pass, &info, nullptr) == SC_OK;
  return runs && !is_matrix_product(node) ? info.algorithm : sc_algorithm{SC_ALGORITHM_AUTO};
}

template <class P>
sc_context context_of(const Node& node, const Frame<P>& frame) {
  sc_context context = frame.context;
  context.workspace = frame.scratch() + state_of(node).staged_elements;
  context.workspace_bytes = state_of(node).workspace_bytes;
  return context;
}

template <class P>
void run(const Node& node, const Frame<P>& frame, sc_passes passes, sc_conv_tensors& tensors) {
  tensors.input = frame.input(node, kX);
  tensors.weight = frame.input(node, kW);
  tensors.prepared = frame.prepared(node);
  conv::run_passes(*state_of(node).plan, passes, tensors, context_of(node, frame), frame.kernels);
}

// A plan is for one batch size, so a shorter batch is filled up with zeros.
template <class T>
void clear_absent_samples(const Value& value, Index present, T* tensor) {
  if (value.layout == Layout::kShard) return;
  const Index each = value.shape.sample_elements();
  __builtin_memset(tensor + present * each, 0,
                   (value.shape.samples() - present) * each * sizeof(T));
}

template <class P>
void prepare(const Node& node, const Frame<P>& frame) {
  conv::prepare(*state_of(node).plan, frame.input(node, kW), frame.prepared(node),
                context_of(node, frame), frame.kernels);
}

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  clear_absent_samples(node.input(kX), frame.samples.size(), frame.at(node.input(kX).buffer));
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.bias = frame.input(node, kB);
  tensors.output = frame.output(node);
  run(node, frame, SC_PASS_FORWARD, tensors);
}

template <class P>
void backward(const Node& node, const Frame<P>& frame) {
  clear_absent_samples(node.output(), frame.samples.size(), frame.output_grad(node));
  const auto written = [&](int input) {
    if (!frame.accumulate) return frame.input_grad(node, input);
    return frame.scratch() + (input == kB ? gradient_elements(node, kW) : 0);
  };
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.output_grad = frame.output_grad(node);
  tensors.input_grad = frame.input_grad(node, kX);
  tensors.weight_grad = written(kW);
  tensors.bias_grad = written(kB);
  run(node, frame, backward_passes(node), tensors);
  if (!frame.accumulate) return;
  for (const int input : {kW, kB}) {
    auto* const sum = frame.input_grad(node, input);
    frame.kernels.layers.add(sum, written(input), sum, gradient_elements(node, input));
  }
}

template <class P>
constexpr Routines<P> kRoutines{
    .prepare = prepare<P>, .forward = forward<P>, .backward = backward<P>};

conv::AnySweepPlan& sweep_of(const Node& node) {
  return *static_cast<conv::AnySweepPlan*>(node.state);
}

sc_status plan_forward_only(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  sc_error cause;
  const sc_status status =
      conv::plan_forward(*target.toolkit, problem_of(node, SC_FLOAT32), options_for(node, target),
                         *new (node.state) conv::AnySweepPlan, &cause);
  if (status != SC_OK) return node.label.failure(error, status) << cause.message;
  needs.scratch_bytes = needs.capped_bytes = conv::forward_workspace_bytes(*sweep_of(node));
  return SC_OK;
}

void run_forward_only(const Node& node, const Frame<Float32>& frame) {
  clear_absent_samples(node.input(kX), frame.samples.size(), frame.at(node.input(kX).buffer));
  conv::run_forward(*sweep_of(node), frame.kernels,
                    {.source = frame.input(node, kX),
                     .weight = frame.input(node, kW),
                     .bias = frame.input(node, kB),
                     .destination = frame.output(node)},
                    frame.context);
}

sc_algorithm algorithm_of_forward(const Node& node, sc_passes pass) {
  const bool runs = pass == SC_PASS_FORWARD && !is_matrix_product(node);
  return runs ? sweep_of(node)->solver->algorithm : sc_algorithm{SC_ALGORITHM_AUTO};
}

}  // namespace

bool is_matrix_product(const Node& conv) {
  const auto& [window, groups] = conv.attributes<Conv>();
  return groups == 1 && window.padding[0] + window.padding[1] == 0 &&
         window.extra_padding[0] + window.extra_padding[1] == 0 &&
         window.kernel[0] * window.kernel[1] == conv.input().shape.pixels();
}

constexpr Operator kConv{
    .name = "Conv",
    .inputs = 3,
    .attribute_bytes = sizeof(Conv),
    .state_bytes = state_bytes,
    .infer = infer_conv,
    .plan = plan_conv,
    .sharding = sharding,
    .algorithm = algorithm,
    .by_precision = SPECCONV_BY_PRECISION(kRoutines),
};

constexpr Operator forward_only::kConv{
    .name = "Conv",
    .inputs = 3,
    .attribute_bytes = sizeof(Conv),
    .state_bytes = [] { return sizeof(conv::AnySweepPlan); },
    .infer = infer_conv,
    .plan = plan_forward_only,
    .algorithm = algorithm_of_forward,
    .by_precision = {{.forward = run_forward_only}, {}},
};

}  // namespace specconv::ops

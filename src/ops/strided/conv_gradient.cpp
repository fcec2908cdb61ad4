// The gradients of a convolution or a matrix product. Together, they may share a transform.
#include "conv/passes.hpp"
#include "ops/strided/conv_problem.hpp"
#include "ops/strided/loops.hpp"

namespace specconv::ops::strided {
namespace {

sc_conv_plan& plan_of(const Node& node) { return *static_cast<sc_conv_plan*>(node.state); }

// Each is the node's output if that gradient is wanted.
Value& x_grad(const Node& node) { return node.outputs.front(); }
Value& weight_grad(const Node& node) { return node.outputs.back(); }

int channel_axis(const Node& node) {
  return node.attributes<ConvGradient>().conv.channel_axis(node.input().shape);
}

void place(const Node& node) {
  const auto& wanted = node.attributes<ConvGradient>();
  if (wanted.wants_x) give_own_memory(x_grad(node), channel_axis(node));
  if (wanted.wants_weights)
    give_own_memory(weight_grad(node), fastest_axis(node.input(ConvGradient::kW)));
}

// The gradient from a later turn's samples lies at the front of the scratch. Each worker but the
// first also keeps a sum of its own turns.
std::int64_t turn_bytes(const Node& node) {
  if (!node.takes_turns || !node.attributes<ConvGradient>().wants_weights) return 0;
  return whole_lines(weight_grad(node).shape.elements() * weight_grad(node).stored_bytes());
}

// A transposed convolution is an input gradient, so its own gradient is a forward pass.
sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  const auto& [conv, wants_x, wants_weights] = node.attributes<ConvGradient>();
  const bool is_transposed = conv.kind == Conv::Kind::kTransposed;
  sc_conv_problem problem =
      problem_of(conv, node.input(ConvGradient::kX), node.input(ConvGradient::kW),
                 node.input(ConvGradient::kOutputGrad));
  sc_passes passes = 0;
  if (wants_x) {
    passes |= is_transposed ? SC_PASS_FORWARD : SC_PASS_INPUT_GRAD;
    (is_transposed ? problem.output : problem.input_grad) = layout_of_image(conv, x_grad(node));
  }
  if (wants_weights) {
    passes |= SC_PASS_WEIGHT_GRAD;
    problem.weight_grad = layout_of_weights(weight_grad(node));
  }
  const sc_conv_options options = options_for(node, conv, target, passes);
  const conv::TensorTypes types = types_of(conv, node.input(ConvGradient::kX),
                                           node.input(ConvGradient::kOutputGrad), x_grad(node));
  sc_error cause;
  const sc_status status =
      conv::make_plan(&problem, &options, {}, *new (node.state) sc_conv_plan, &cause, &types);
  if (status != SC_OK) return node.label.failure(error, status) << cause.message;
  needs.scratch_bytes = turn_bytes(node) + static_cast<std::int64_t>(plan_of(node).workspace_bytes);
  needs.saved_bytes = (node.turn_workers() - 1) * turn_bytes(node);
  return SC_OK;
}

template <class P>
Tensor total_of(const Node& node, const Frame<P>& frame, int worker) {
  Tensor total = tensor_of(frame, weight_grad(node));
  if (worker > 0)
    total.data = reinterpret_cast<std::byte*>(frame.saved(node)) + (worker - 1) * turn_bytes(node);
  return total;
}

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.input = frame.address(node.input(ConvGradient::kX));
  tensors.weight = frame.address(node.input(ConvGradient::kW));
  tensors.output_grad = frame.address(node.input(ConvGradient::kOutputGrad));
  if (node.attributes<ConvGradient>().conv.kind == Conv::Kind::kTransposed)
    std::swap(tensors.input, tensors.output_grad);
  tensors.output = tensors.input_grad = frame.address(x_grad(node));
  const Tensor total = total_of(node, frame, frame.worker);
  const Tensor term{reinterpret_cast<std::byte*>(frame.scratch()), total.strides};
  const bool adds = turn_bytes(node) > 0 && frame.round > 0;
  tensors.weight_grad = adds ? term.data : total.data;
  sc_context context = frame.context;
  context.workspace = term.data + turn_bytes(node);
  context.workspace_bytes -= turn_bytes(node);
  conv::run_passes(plan_of(node), plan_of(node).passes, tensors, context, frame.kernels);
  if (adds) run_map(frame, {Binary::kAdd}, weight_grad(node).shape, {total, total, term});
}

template <class P>
void join_turns(const Node& node, const Frame<P>& frame) {
  if (turn_bytes(node) == 0) return;
  const Tensor total = total_of(node, frame, 0);
  for (int worker = 1; worker < node.turn_workers(); ++worker) {
    run_map(frame, {Binary::kAdd}, weight_grad(node).shape,
            {total, total, total_of(node, frame, worker)});
  }
}

template <class P>
constexpr Routines<P> kRoutines{.forward = forward<P>, .join_turns = join_turns<P>};

}  // namespace

constexpr Operator kConvGradient{
    .name = "ConvGradient",
    .inputs = ConvGradient::kInputs,
    .attribute_bytes = sizeof(ConvGradient),
    .state_bytes = [] { return sizeof(sc_conv_plan); },
    .plan = plan,
    .request =
        [](const Node& node) {
          want_fastest(node.input(ConvGradient::kOutputGrad), channel_axis(node));
        },
    .place = place,
    .algorithm = [](const Node& node, sc_passes) { return algorithm_of(plan_of(node)); },
    .by_precision = SPECCONV_BY_PRECISION(kRoutines),
};

}  // namespace specconv::ops::strided

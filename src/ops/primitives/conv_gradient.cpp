// The gradients of a convolution or a matrix product. Together, they may share a transform.
#include "ops/primitives/conv_problem.hpp"
#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

// Each is the node's output if that gradient is wanted.
Value& x_grad(const Node& node) { return node.outputs.front(); }
Value& weight_grad(const Node& node) { return node.outputs.back(); }

int lane_axis(const Node& node) {
  return node.attributes<ConvGradient>().conv.lane_axis(node.input().shape);
}

void place(const Node& node) {
  const auto& wanted = node.attributes<ConvGradient>();
  if (wanted.wants_x) give_own_memory(x_grad(node), lane_axis(node));
  if (wanted.wants_weights)
    give_own_memory(weight_grad(node), fastest_axis(node.input(ConvGradient::kW)));
}

// The gradient from a later micro-batch lies at the front of the scratch. Each worker but the
// first also keeps a sum of its own micro-batches.
std::int64_t part_bytes(const Node& node) {
  if (!node.is_split() || !node.attributes<ConvGradient>().wants_weights) return 0;
  return whole_lines(weight_grad(node).bytes());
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
  const ConvJob job{problem,
                    types_of(conv, node.input(ConvGradient::kX),
                             node.input(ConvGradient::kOutputGrad), x_grad(node)),
                    options_for(node, conv, target, passes),
                    node.input(ConvGradient::kW),
                    node.label.name,
                    true};
  needs.kept_bytes = (node.group_workers() - 1) * part_bytes(node);
  return plan_job(node, job, target, part_bytes(node), needs, error);
}

Tensor total_of(const Node& node, const Frame& frame, int worker) {
  Tensor total = tensor_of(frame, weight_grad(node));
  if (worker > 0) total.data = frame.kept(node) + (worker - 1) * part_bytes(node);
  return total;
}

void run(const Node& node, const Frame& frame) {
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.input = frame.address(node.input(ConvGradient::kX));
  tensors.weight = frame.address(node.input(ConvGradient::kW));
  tensors.output_grad = frame.address(node.input(ConvGradient::kOutputGrad));
  if (node.attributes<ConvGradient>().conv.kind == Conv::Kind::kTransposed)
    std::swap(tensors.input, tensors.output_grad);
  tensors.output = tensors.input_grad = frame.address(x_grad(node));
  const Tensor total = total_of(node, frame, frame.worker);
  const Tensor term{frame.scratch(), total.strides, total.type};
  const bool adds = part_bytes(node) > 0 && frame.round > 0;
  tensors.weight_grad = adds ? term.data : total.data;
  tensors.prepared = frame.prepared(node);
  run_job(node, node.input(ConvGradient::kOutputGrad), tensors, frame, part_bytes(node));
  if (adds) run_map(frame, {Binary::kAdd}, weight_grad(node).shape, {total, total, term});
}

// Each thread adds up some of the filters, so that one barrier serves any number of sums.
void join_sums(const Node& node, const Frame& frame) {
  if (part_bytes(node) == 0) return;
  const Shape& whole = weight_grad(node).shape;
  const int sums = node.group_workers();
  team_for(whole.elements() * (sums - 1), frame)
      .split(static_cast<Index>(whole[0]), [&](int, Range filters) {
        Shape part = whole;
        part[0] = filters.size();
        const auto sum_of = [&](int worker) {
          return total_of(node, frame, worker).moved(0, filters.begin);
        };
        for (int worker = 1; worker < sums; ++worker)
          run_map(alone(frame), {Binary::kAdd}, part, {sum_of(0), sum_of(0), sum_of(worker)});
      });
}

}  // namespace

constexpr Operator kConvGradient{
    .name = "ConvGradient",
    .inputs = ConvGradient::kInputs,
    .attribute_bytes = sizeof(ConvGradient),
    .state_bytes = [](const Target& target) { return 2 * convolver_bytes(target); },
    .plan = plan,
    .request =
        [](const Node& node) {
          want_fastest(node.input(ConvGradient::kOutputGrad), lane_axis(node));
        },
    .place = place,
    .method = method_of,
    .prepare = prepare_job,
    .run = run,
    .join_sums = join_sums,
};

}  // namespace specconv::ops

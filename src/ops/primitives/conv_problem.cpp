#include "ops/primitives/conv_problem.hpp"

namespace specconv::ops {
namespace {

// Under a convolution's order of axes. A product's rows are positions, with a window of one tap.
struct Operand {
  Shape shape;
  Strides strides;

  Operand(const Value& value, bool is_product) : shape(value.shape), strides(value.place.strides) {
    if (!is_product) return;
    const int last = shape.rank - 1;
    const bool has_samples = last > 1;
    shape = {has_samples ? value.shape[0] : 1, value.shape[last]};
    strides[1] = value.place.strides[last];
    for (int axis = has_samples; axis < last; ++axis) {
      strides[shape.rank] = value.place.strides[axis];
      shape[shape.rank++] = value.shape[axis];
    }
  }

  // Any stride suits an axis of size 1. Solvers look for those of channels last.
  sc_layout layout() const {
    sc_layout result{SC_LAYOUT_STRIDED, {}};
    std::int64_t span = 1;
    const auto add = [&](int axis) {
      result.strides[axis] = shape[axis] > 1 ? strides[axis] : span;
      span = result.strides[axis] * shape[axis];
    };
    add(1);
    for (int axis = shape.rank - 1; axis > 1; --axis) add(axis);
    add(0);
    return result;
  }
};

Operand image_of(const Conv& conv, const Value& value) {
  return {value, conv.kind == Conv::Kind::kProduct};
}

Operand weights_of(const Value& value) {
  Operand weights(value, false);
  while (weights.shape.rank < 2 + SC_MAX_RANK) weights.shape[weights.shape.rank++] = 1;
  return weights;
}

}  // namespace

sc_layout layout_of_image(const Conv& conv, const Value& image) {
  return image_of(conv, image).layout();
}

sc_layout layout_of_weights(const Value& weights) { return weights_of(weights).layout(); }

sc_conv_problem problem_of(const Conv& conv, const Value& x, const Value& weights, const Value& y) {
  const bool is_transposed = conv.kind == Conv::Kind::kTransposed;
  const Operand input = image_of(conv, is_transposed ? y : x), kernels = weights_of(weights);
  sc_conv_problem problem = SC_CONV_PROBLEM_INIT;
  problem.dtype = dtype_of(weights.type);
  problem.rank = input.shape.rank - 2;
  problem.groups = conv.groups;
  for (int axis = 0; axis < input.shape.rank; ++axis) {
    problem.input_shape[axis] = input.shape[axis];
    problem.weight_shape[axis] = kernels.shape[axis];
  }
  for (int a = 0; a < conv.window.rank; ++a) {
    const Window::Axis& axis = conv.window.axis[a];
    problem.stride[a] = axis.stride;
    problem.dilation[a] = axis.dilation;
    problem.padding_before[a] = axis.before;
    problem.padding_after[a] = axis.after;
  }
  problem.input = problem.input_grad = input.layout();
  problem.weight = problem.weight_grad = kernels.layout();
  problem.output = problem.output_grad = layout_of_image(conv, is_transposed ? x : y);
  return problem;
}

conv::TensorTypes types_of(const Conv& conv, const Value& x, const Value& y, const Value& x_grad) {
  const sc_dtype real = x.type == SC_ELEMENT_FLOAT64 ? SC_FLOAT64 : SC_FLOAT32;
  const auto of = [](const Value& value) { return dtype_of(value.type); };
  if (conv.kind == Conv::Kind::kTransposed) return {of(y), of(x_grad), of(y), of(x), real};
  return {of(x), of(y), of(x_grad), of(y), real};
}

sc_conv_options options_for(const Node& node, const Conv& conv, const Target& target,
                            sc_passes passes) {
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  options.passes = passes;
  options.flags = conv.kind == Conv::Kind::kTransposed ? SC_CONV_TRANSPOSED : 0;
  options.algorithm =
      conv.kind == Conv::Kind::kProduct ? sc_algorithm{SC_ALGORITHM_DIRECT} : target.algorithm;
  options.machine = &target.machine;
  options.workspace_cap_bytes = lesser(options.workspace_cap_bytes, target.scratch_cap_bytes);
  if (target.oblivious) options.flags |= SC_CONV_OBLIVIOUS;
  if (target.precision == SC_PRECISION_INT16) options.flags |= SC_CONV_ALLOW_INT16;
  if (target.precision == SC_PRECISION_FULL || target.precision == SC_PRECISION_INT16)
    return options;
  options.flags |= SC_CONV_ALLOW_BFLOAT16;
  // However large an image is, the cap leaves room for copies of one.
  std::uint64_t cap = options.workspace_cap_bytes;
  const auto make_room = [&](const Value& value) {
    const std::int64_t samples = conv.kind == Conv::Kind::kProduct ? 1 : value.shape[0];
    cap += 4 * sizeof(float) * value.shape.elements() / greater<std::int64_t>(samples, 1);
  };
  for (const Use& use : node.inputs) {
    if (use.value != nullptr) make_room(*use.value);
  }
  for (const Value& output : node.outputs) make_room(output);
  options.workspace_cap_bytes =
      static_cast<std::size_t>(lesser<std::uint64_t>(cap, target.scratch_cap_bytes));
  return options;
}

sc_status plan_job(const Node& node, ConvJob job, const Target& target, std::int64_t own_bytes,
                   Needs& needs, sc_error* error) {
  if (node.is_split()) job.runs = node.group->pieces;
  job.needs_refit = node.has_unlike_pieces();
  sc_error cause;
  const sc_status status = target.convolver->plan(job, target, node.state, needs, &cause);
  if (status != SC_OK) return node.label.failure(error, status) << cause.message;
  needs.scratch_bytes = own_bytes + needs.capped_bytes;
  return SC_OK;
}

void prepare_job(const Node& node, const Frame& frame) {
  const Value& weights = node.input(Conv::kW);
  const auto prepare = frame.target.convolver->prepare;
  if (prepare != nullptr && (weights.is_constant() || frame.prepared(node) != nullptr))
    prepare(node.state, frame.address(weights), frame.prepared(node), frame.context);
}

void run_job(const Node& node, const Value& y, sc_conv_tensors& tensors, const Frame& frame,
             std::int64_t own_bytes) {
  const Convolver& convolver = *frame.target.convolver;
  const sc_context context = frame.context_after(own_bytes);
  if (!node.has_unlike_pieces()) return convolver.run(node.state, tensors, context);
  const sc_conv_problem piece =
      problem_of(*convolution_of(node), node.input(Conv::kX), node.input(Conv::kW), y);
  convolver.run_piece(node.state, piece, tensors, context);
}

Method method_of(const Node& node, const Target& target, sc_passes passes) {
  return target.convolver->method(node.state, passes);
}

}  // namespace specconv::ops

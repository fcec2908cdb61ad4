// Convolutions and matrix products of bytes.
#include <utility>

#include "base/checks.hpp"
#include "conv/int8/plan.hpp"
#include "ops/primitives/conv_problem.hpp"
#include "ops/primitives/loops.hpp"
#include "ops/primitives/quantized.hpp"
#include "ops/primitives/weight_store.hpp"

namespace specconv::ops {
namespace {

namespace int8 = conv::int8;

struct State {
  int8::Plan plan;
  PreparedWeights* stored;  // or null
  std::int64_t copy_bytes;  // of the source, if that must be turned channels last first
};

State& state_of(const Node& node) { return *static_cast<State*>(node.state); }
const Conv& conv_of(const Node& node) { return node.attributes<IntegerConv>().conv; }
int channel_axis(const Node& node) { return conv_of(node).channel_axis(node.output().shape); }

template <class T>
kernels::Matrix<const T> row_of(const Node& node, const Frame& frame, IntegerConv::Input input) {
  if (!node.has_input(input)) return {};
  const Value& value = node.input(input);
  const int axis = fastest_axis(value);
  return {reinterpret_cast<const T*>(frame.address(value)), 0,
          axis != kAnyAxis ? static_cast<Index>(value.place.strides[axis]) : 0};
}

bool has_weight_zeros(const Node& node, const Target& target) {
  const Value& zeros = node.input(IntegerConv::kWZero);
  if (!zeros.is_constant()) return true;
  const auto row = row_of<int8::Byte>(node, Frame{target}, IntegerConv::kWZero);
  const int middle = 128 ^ kernels::flip_of(zeros.type);
  bool found = false;
  for (std::int64_t i = distinct_elements(zeros) - 1; i >= 0; --i)
    found |= *row.at(0, static_cast<Index>(i)) != middle;
  return found;
}

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  const Conv& conv = conv_of(node);
  const Value &x = node.input(IntegerConv::kX), &weights = node.input(IntegerConv::kW);
  // A small device prepares nothing.
  const bool may_prepare =
      weights.is_constant() && target.store != nullptr && target.convolver->prepare != nullptr;
  int8::Request request{.problem = {},
                        .is_transposed = conv.kind == Conv::Kind::kTransposed,
                        .source_type = x.type,
                        .weight_type = weights.type,
                        .destination_type = node.output().type,
                        .has_weight_zeros = has_weight_zeros(node, target),
                        .may_prepare = may_prepare,
                        .algorithm = target.algorithm};
  const int channels = channel_axis(node);
  const bool turns =
      kHasVectors && x.shape[channels] > int8::kQuad && x.place.strides[channels] != 1;
  Value source = x;
  if (turns) source.place.strides = dense_strides(x.shape, channels);
  const sc_conv_problem problem = problem_of(conv, source, weights, node.output());
  sc_error cause;
  if (const sc_status status = conv::read_problem(&problem, request.problem, &cause);
      status != SC_OK)
    return node.label.failure(error, status) << cause.message;

  State& state = *new (node.state) State{};
  bool fits = int8::make_plan(request, target.machine, state.plan);
  if (fits && may_prepare) {
    SPECCONV_TRY(target.store->find_form(weights, Frame{target}.address(weights), state.plan.form(),
                                         state.plan.prepared_bytes(), state.stored, error));
    request.may_prepare = state.stored != nullptr;
    if (!request.may_prepare) fits = int8::make_plan(request, target.machine, state.plan);
  }
  if (!fits) return node.label.failure(error, SC_TOO_LARGE) << "a window has too many terms";
  state.copy_bytes = turns ? whole_lines(x.bytes()) : 0;
  needs.scratch_bytes = state.copy_bytes + state.plan.workspace_bytes();
  return SC_OK;
}

void prepare(const Node& node, const Frame& frame) {
  const auto& [plan, stored, copy_bytes] = state_of(node);
  if (stored == nullptr || std::exchange(stored->is_ready, true)) return;
  int8::prepare(plan, row_of<int8::Byte>(node, frame, IntegerConv::kW).data, stored->memory,
                frame.context);
}

void run(const Node& node, const Frame& frame) {
  const auto& [plan, stored, copy_bytes] = state_of(node);
  const auto bytes = [&](IntegerConv::Input input) {
    return row_of<int8::Byte>(node, frame, input);
  };
  const auto reals = [&](IntegerConv::Input input) { return row_of<float>(node, frame, input); };
  const int flip = kernels::flip_of(node.input(IntegerConv::kX).type);
  const float* const scale = reals(IntegerConv::kXScale).data;
  Tensor source = tensor_of(frame, node.input());
  if (kHasVectors && copy_bytes > 0) {
    const Shape& shape = node.input().shape;
    const Tensor copy{frame.scratch(), dense_strides(shape, channel_axis(node)), source.type};
    run_copy(frame, shape, std::exchange(source, copy), copy);
  }
  int8::run(plan,
            {.source = reinterpret_cast<const int8::Byte*>(source.data),
             .weights = bytes(IntegerConv::kW).data,
             .prepared = stored != nullptr ? stored->memory : nullptr,
             .destination = frame.address(node.output()),
             .source_steps = {scale != nullptr ? *scale : 1,
                              (*bytes(IntegerConv::kXZero).data ^ flip) - flip},
             .weight_scales = reals(IntegerConv::kWScale),
             .bias = reals(IntegerConv::kBias),
             .weight_zeros = bytes(IntegerConv::kWZero),
             .rounding = node.attributes<IntegerConv>().rounding,
             .table = bytes(IntegerConv::kTable).data},
            frame.context_after(copy_bytes));
}

// An image with few channels is as well read by planes.
void request(const Node& node) {
  Value& x = node.input(IntegerConv::kX);
  if (x.shape[channel_axis(node)] >= int8::kQuad) want_fastest(x, channel_axis(node));
}

Method method(const Node& node, const Target&, sc_passes passes) {
  const auto& [plan, stored, copy_bytes] = state_of(node);
  if ((passes & SC_PASS_FORWARD) == 0) return {};
  return {plan.method == int8::Method::kWinograd ? SC_ALGORITHM_WINOGRAD : SC_ALGORITHM_DIRECT,
          /*rounds_to_int16=*/false, stored != nullptr ? stored->bytes : 0};
}

}  // namespace

constexpr Operator kIntegerConv{
    .name = "IntegerConv",
    .inputs = IntegerConv::kInputs,
    .attribute_bytes = sizeof(IntegerConv),
    .state_bytes = [](const Target&) { return sizeof(State); },
    .plan = plan,
    .request = request,
    .place = [](const Node& node) { give_own_memory(node.output(), channel_axis(node)); },
    .writes_any_strides = true,
    .can_fold = false,
    .method = method,
    .prepare = prepare,
    .run = run,
};

}  // namespace specconv::ops

// LSTM and GRU. What the gates get from the input is one product over all steps.
#include "base/text.hpp"
#include "ops/onnx/lowering.hpp"
#include "ops/primitives/recurrence.hpp"

namespace specconv::onnx {
namespace {

using kernels::GateFunction;

enum Input { kX, kInputWeights, kStateWeights, kBiases, kLengths, kState, kMemory, kPeepholes };

struct NamedFunction {
  const char* name;
  GateFunction defaults;
  int parameters;  // alpha, then beta
};
constexpr NamedFunction kFunctions[] = {
    {"sigmoid", {GateFunction::kSigmoid, 0, 0}, 0},
    {"tanh", {GateFunction::kTanh, 0, 0}, 0},
    {"relu", {GateFunction::kRelu, 0, 0}, 0},
    {"affine", {GateFunction::kAffine, 1, 0}, 2},
    {"leakyrelu", {GateFunction::kLeakyRelu, 0.01, 0}, 1},
    {"thresholdedrelu", {GateFunction::kThresholdedRelu, 1, 0}, 1},
    {"scaledtanh", {GateFunction::kScaledTanh, 1, 1}, 2},
    {"hardsigmoid", {GateFunction::kHardSigmoid, 0.2, 0.5}, 2},
    {"elu", {GateFunction::kElu, 1, 0}, 1},
    {"softsign", {GateFunction::kSoftsign, 0, 0}, 0},
    {"softplus", {GateFunction::kSoftplus, 0, 0}, 0},
};

// Hands out a node's activations in order. Each takes the next alpha and beta if it has any.
class Activations {
 public:
  explicit Activations(Call& call) : call_(call) {}

  GateFunction next(GateFunction::Kind usual) {
    if (names_ == nullptr) return {usual, 0, 0};
    for (const auto& [name, defaults, parameters] : kFunctions) {
      if (!skip(name)) continue;
      GateFunction function = defaults;
      if (parameters > 0 && alphas_used_ < alphas_.size())
        function.alpha = alphas_.at(alphas_used_++).real;
      if (parameters > 1 && betas_used_ < betas_.size())
        function.beta = betas_.at(betas_used_++).real;
      return function;
    }
    if (is_empty(rest_)) call_.invalid() << "has too few activations: " << names_;
    call_.unsupported() << "with the activations " << names_ << " is not supported";
    return {};
  }

  void finish() const {
    if (!is_empty(rest_)) call_.invalid() << "has too many activations: " << names_;
  }

 private:
  // Passes over the next name if it is this one. Exporters differ in their capitals.
  bool skip(const char* name) {
    constexpr char kLowerCaseBit = 'a' - 'A';
    const char* at = rest_;
    while (*name != '\0' && (*at | kLowerCaseBit) == *name) ++at, ++name;
    if (*name != '\0' || (*at != ',' && *at != '\0')) return false;
    rest_ = *at == ',' ? at + 1 : at;
    return true;
  }

  Call& call_;
  const char* const names_ = call_.text("activations");
  const char* rest_ = names_;
  const Numbers alphas_ = call_.numbers("activation_alpha");
  const Numbers betas_ = call_.numbers("activation_beta");
  std::int64_t alphas_used_ = 0, betas_used_ = 0;
};

Recurrence read_attributes(Call& call, bool is_lstm) {
  const int direction = call.choice("direction", {"forward", "reverse", "bidirectional"});
  Recurrence how{is_lstm, static_cast<Recurrence::Direction>(direction), {}};
  Activations activations(call);
  for (kernels::Cell& cell : std::span(how.cells).first(how.directions())) {
    cell.gate = activations.next(GateFunction::kSigmoid);
    cell.candidate = activations.next(GateFunction::kTanh);
    if (is_lstm) cell.output = activations.next(GateFunction::kTanh);
    cell.clip = call.real("clip", __builtin_inf());
    if (!(cell.clip > 0)) call.invalid() << "needs a clip above 0";
    cell.couples_gates = is_lstm && call.flag("input_forget");
    cell.resets_product = !is_lstm && call.flag("linear_before_reset");
  }
  activations.finish();
  return how;
}

// Null if the input is left out.
Value* checked_input(Call& call, Input input, const Shape& shape) {
  static constexpr const char* kNames[] = {"X",         "W",         "R", "B", "sequence_lens",
                                           "initial_h", "initial_c", "P"};
  Value* const given = call.optional(input);
  if (given == nullptr) return nullptr;
  const sc_element_type type =
      input == kLengths ? sc_element_type{SC_ELEMENT_INT32} : call.builder.real_type();
  if (given->type != type) {
    call.unsupported() << "needs " << kNames[input] << " in " << type_name(type) << ", but it is "
                       << type_name(given->type);
  }
  if (given->shape != shape)
    call.misshapen() << "needs " << kNames[input] << " of " << shape << ", but it is "
                     << given->shape;
  return given;
}

template <bool kIsLstm>
Value& recurrent(Call& call) {
  Builder& builder = call.builder;
  const Recurrence how = read_attributes(call, kIsLstm);
  const bool is_batch_first = call.flag("layout");
  const Shape &x_shape = call.input().shape, &r_shape = call.input(kStateWeights).shape;
  if (builder.is_training()) return call.unsupported() << "has no gradient, so cannot be trained";
  if (x_shape.rank != 3 || r_shape.rank != 3 || r_shape[2] == 0) {
    return call.misshapen() << "needs X and R of three axes and a hidden unit, but they are "
                            << x_shape << " and " << r_shape;
  }
  const std::int64_t steps = x_shape[is_batch_first], samples = x_shape[!is_batch_first];
  const std::int64_t directions = how.directions(), units = r_shape[2];
  const std::int64_t rows = how.gates() * units, features = x_shape[2];
  if (const std::int64_t stated = call.integer("hidden_size", units); stated != units)
    return call.misshapen() << "has a hidden_size of " << stated << ", but R is " << r_shape;

  const auto in_layout = [&](Value& value) -> Value& {
    constexpr int kSwapped[] = {1, 0, 2};
    return is_batch_first ? transpose(builder, value, kSwapped) : value;
  };
  const auto initial = [&](Input input) {
    Value* const given = checked_input(
        call, input,
        is_batch_first ? Shape{samples, directions, units} : Shape{directions, samples, units});
    return given != nullptr ? &in_layout(*given) : nullptr;
  };
  Value* inputs[Recurrence::kInputs] = {};
  Value& x = *checked_input(call, kX, x_shape);
  Value& weights = *checked_input(call, kInputWeights, {directions, rows, features});
  Value* const biases = checked_input(call, kBiases, {directions, 2 * rows});
  inputs[Recurrence::kWeights] = checked_input(call, kStateWeights, {directions, rows, units});
  inputs[Recurrence::kPeepholes] = checked_input(call, kPeepholes, {directions, 3 * units});
  inputs[Recurrence::kLengths] = checked_input(call, kLengths, {samples});
  inputs[Recurrence::kState] = initial(kState);
  inputs[Recurrence::kMemory] = initial(kMemory);
  if (!call.ok()) return builder.nothing();

  const std::int64_t columns = directions * rows;
  Value* sums = x_shape.elements() > 0
                    ? &times_rows(builder, x, reshape(builder, weights, {columns, features}))
                    : &expand(builder, builder.scalar(0), {x_shape[0], x_shape[1], columns});
  if (biases != nullptr) {
    Value& of_input = reshape(builder, slice(builder, *biases, 1, 0, rows), {columns});
    sums = &combine(builder, Binary::kAdd, *sums, of_input);
    inputs[Recurrence::kBias] = &slice(builder, *biases, 1, rows, rows);
  }
  inputs[Recurrence::kFromInput] =
      &reshape(builder, in_layout(*sums), {steps, samples, directions, rows});

  const Shape last{directions, samples, units};
  const Shape shapes[] = {{steps, samples, directions, units}, last, last};
  Node* const node = builder.make_node(kRecurrence, inputs, &how, {shapes, kIsLstm ? 3 : 2});
  if (node == nullptr) return builder.nothing();
  kRecurrence.place(*node);
  builder.graph().append(*node);
  for (std::size_t i = 1; i < lesser(call.outputs.size(), node->outputs.size()); ++i)
    call.outputs[i] = &in_layout(node->outputs[i]);
  constexpr int kOrders[2][4] = {{0, 2, 1, 3}, {1, 0, 2, 3}};
  return transpose(builder, node->output(), kOrders[is_batch_first]);
}

constexpr Lowering kAll[] = {
    {"GRU", 3, 6, recurrent<false>},
    {"LSTM", 3, 8, recurrent<true>},
};

}  // namespace

constinit const Family kRecurrent = {"recurrent", kAll};

}  // namespace specconv::onnx

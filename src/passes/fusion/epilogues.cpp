#include "base/scalar.hpp"
#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

// What a convolution does to its sums, with more operations put behind it.
class Epilogue {
 public:
  Epilogue(Builder& builder, const Node& conv)
      : builder_(builder),
        conv_(conv),
        scale_(conv.inputs[Conv::kScale].value),
        bias_(conv.inputs[Conv::kBias].value),
        residual_(conv.inputs[Conv::kResidual].value) {}

  bool append(Binary kind, Value& operand) {
    if (kind == Binary::kAdd && !is_by_channel(operand)) {
      if (residual_ != nullptr || operand.shape != conv_.output().shape) return false;
      residual_ = &operand;
      return true;
    }
    if (!is_by_channel(operand)) return false;
    Value& vector = compact(operand);
    if (kind == Binary::kAdd || kind == Binary::kSub) return update(bias_, kind, vector);
    if ((kind != Binary::kMul && kind != Binary::kDiv) || residual_ != nullptr ||
        builder_.is_training())
      return false;
    return (bias_ == nullptr || update(bias_, kind, vector)) && update(scale_, kind, vector);
  }

  void give_to(Node& conv) const {
    Graph::connect(conv.inputs[Conv::kScale], scale_);
    Graph::connect(conv.inputs[Conv::kBias], bias_);
    Graph::connect(conv.inputs[Conv::kResidual], residual_);
  }

 private:
  // The operand's own axis that is the output's channels, or a negative number.
  int channel_axis(const Value& operand) const {
    const Shape& shape = conv_.output().shape;
    return conv_.attributes<Conv>().channel_axis(shape) + operand.shape.rank - shape.rank;
  }

  // A constant's strides are final, so they can tell where it repeats.
  bool is_by_channel(const Value& operand) const {
    bool all = true;
    for (int axis = 0; axis < operand.shape.rank; ++axis) {
      all &= axis == channel_axis(operand) || operand.shape[axis] == 1 ||
             (operand.is_constant() && operand.place.strides[axis] == 0);
    }
    return all;
  }

  Value& compact(Value& operand) {
    Value* vector = &operand;
    for (int axis = 0; axis < operand.shape.rank; ++axis) {
      if (axis != channel_axis(operand)) vector = &slice(builder_, *vector, axis, 0, 1);
    }
    return *vector;
  }

  // Only constants can be combined here, since no node can be added.
  bool update(Value*& vector, Binary kind, Value& operand) {
    if (vector == nullptr && (kind == Binary::kAdd || kind == Binary::kMul)) {
      vector = &operand;
      return true;
    }
    if (vector == nullptr) vector = &builder_.scalar(kind == Binary::kDiv ? 1 : 0);
    if (!vector->is_constant() || !operand.is_constant()) return false;
    vector = &combine(builder_, kind, *vector, operand);
    return true;
  }

  Builder& builder_;
  const Node& conv_;
  Value *scale_, *bias_, *residual_;
};

// The node that wrote an input, if it has this operator and the reader can take its place.
Node* sole_source(const Operator& op, const Node& reader, int input) {
  if (!reader.has_input(input)) return nullptr;
  const Value& value = reader.input(input);
  const bool can_go = value.has_one_reader() && value.shape == reader.output().shape;
  return can_go ? written_by(op, value) : nullptr;
}

bool is_formula(const Node& node) {
  return node.op == &kMap && node.output().place.is_in_arena() &&
         node.output().shape.elements() > 0;
}

// In training, the gradient must follow from the function's result.
bool can_take(const Builder& builder, Function function) {
  if (function.kind == Unary::kNone) return true;
  return has_epilogue_for(function) && (!builder.is_training() || slope_shows_in_result(function));
}

bool commutes(Binary kind) { return kind == Binary::kAdd || kind == Binary::kMul; }

void take_place_of(Builder& builder, Node& source, Node& reader) {
  source.label.work = builder.join(source.label.work, reader.label.work);
  builder.graph().supersede(reader, source);
}

}  // namespace

void join_epilogue(Builder& builder, Node& node) {
  if (!is_formula(node)) return;
  const Formula formula = node.attributes<Formula>();
  if (!can_take(builder, formula.function)) return;
  for (const int side : {kA, kB}) {
    Node* const conv = sole_source(kConv, node, side);
    if (conv == nullptr || conv->attributes<Conv>().function.kind != Unary::kNone) continue;
    if (side == kB && !commutes(formula.binary)) continue;
    Epilogue epilogue(builder, *conv);
    if (node.has_input(kB) && !epilogue.append(formula.binary, node.input(kA + kB - side)))
      continue;
    if (node.has_input(kC) && !epilogue.append(Binary::kAdd, node.input(kC))) continue;
    if (!builder.ok()) return;
    epilogue.give_to(*conv);
    conv->attributes<Conv>().function = formula.function;
    return take_place_of(builder, *conv, node);
  }
}

// PaddleOCR's networks have one after every layer.
void scale_hard_swish(Builder& builder, Node& node) {
  if (builder.is_training() || !is_formula(node) || node.has_input(kC)) return;
  const Formula formula = node.attributes<Formula>();
  if (formula.function.kind != Unary::kNone || !commutes(formula.binary)) return;
  for (const int side : {kA, kB}) {
    Node* const source = sole_source(kConv, node, side);
    double number = 0;
    if (source == nullptr || source->has_input(Conv::kResidual) ||
        !is_uniform(node.input(kA + kB - side), number) || !is_finite(number))
      continue;
    auto& conv = source->attributes<Conv>();
    if (conv.function.kind != Unary::kHardSwish) continue;
    if (formula.binary == Binary::kMul) conv.gain *= number, conv.offset *= number;
    if (formula.binary == Binary::kAdd) conv.offset += number;
    return take_place_of(builder, *source, node);
  }
}

void join_formulas(Builder& builder, Node& node) {
  if (!is_formula(node)) return;
  const Formula formula = node.attributes<Formula>();
  const bool adds = formula.binary == Binary::kAdd && !node.has_input(kC);
  if (formula.binary != Binary::kNone && !adds) return;
  for (const int side : {kA, kB}) {
    Node* const source = sole_source(kMap, node, side);
    if (source == nullptr || source->attributes<Formula>().function.kind != Unary::kNone) continue;
    if ((adds && source->has_input(kC)) ||
        builder.is_backward(*source) != builder.is_backward(node))
      continue;
    if (adds) Graph::connect(source->inputs[kC], &node.input(kA + kB - side));
    source->attributes<Formula>().function = formula.function;
    return take_place_of(builder, *source, node);
  }
}

}  // namespace specconv::passes

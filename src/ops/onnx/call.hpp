// One of ONNX's nodes, as its lowering sees it.
#pragma once

#include "ops/tensors.hpp"

namespace specconv::onnx {

using namespace ops;

class Call {
 public:
  static constexpr int kMostAttributes = 64;

  Call(Builder& into, const sc_node& node, std::int64_t version, std::span<Value* const> given,
       std::span<Value*> results)
      : builder(into), opset(version), inputs(given), outputs(results), node_(node) {}

  Builder& builder;
  std::int64_t opset;
  const std::span<Value* const> inputs;
  const std::span<Value*> outputs;  // a lowering returns the first, and may set the others
  // A graph computes 16-bit real numbers in its own type. These are the types that it names for the
  // first two inputs and for the real outputs, or 0 where those are the values' own.
  sc_element_type input_halves[2] = {}, output_half = 0;

  bool ok() const { return builder.ok(); }
  Refusal invalid() const { return builder.refuse(SC_INVALID_ARGUMENT); }
  Refusal misshapen() const { return builder.refuse(SC_INVALID_SHAPE); }
  // Only for what no other size of input could mend, since it refuses a model when that loads.
  // Begin the message with "with" if an attribute alone is the cause.
  Refusal unsupported() const { return builder.refuse(SC_UNSUPPORTED); }

  Value& input(std::size_t i = 0) const { return *inputs[i]; }
  Value* optional(std::size_t i) const { return i < inputs.size() ? inputs[i] : nullptr; }
  sc_element_type named_type(std::size_t i) const {
    return input_halves[i] != 0 ? input_halves[i] : input(i).type;
  }
  // For a value whose type becomes that of the outputs.
  Value& widened(Value& value);
  // Whether the input is a constant, as it must be.
  bool require_known(std::size_t i) const;
  // Empty if the input is left out.
  Numbers known(std::size_t i) const;

  // Attributes. A lowering must read each that the node has.
  bool has(const char* name);
  Numbers numbers(const char* name);
  std::int64_t integer(const char* name, std::int64_t otherwise);
  bool flag(const char* name, bool otherwise = false) { return integer(name, otherwise) != 0; }
  // Rounded to the graph's type.
  double real(const char* name, double otherwise);
  Value* tensor(const char* name);
  // Null if the node lacks it.
  const char* text(const char* name);
  // Which of the words a text is. The first is the default.
  int choice(const char* name, std::initializer_list<const char*> words);
  // For what later opsets turned from an attribute into an input.
  Numbers numbers_or_input(const char* name, std::size_t i) {
    return has(name) ? numbers(name) : known(i);
  }
  void refuse_unread_attributes();

  // Another operator's lowering, on other inputs, with this node's attributes.
  Value& lower_with(Value& (*lower)(Call&), std::span<Value* const> others) {
    Call inner(builder, node_, opset, others, outputs);
    Value& result = lower(inner);
    read_ |= inner.read_;
    return result;
  }

  // Negative ones count from the end. After a failure, they are 0.
  int axis(std::int64_t number, int rank) const;
  Axes axes(const Numbers& numbers, int rank) const;
  Shape shape(const Numbers& sizes) const;

 private:
  // Empty if the node lacks it.
  sc_attribute find(const char* name);
  Number single(const char* name, Number otherwise);

  const sc_node& node_;
  std::uint64_t read_ = 0;
};

}  // namespace specconv::onnx

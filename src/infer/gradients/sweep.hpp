// The gradients of a graph's values, as the backward pass gathers them.
#pragma once

#include "infer/tensors.hpp"

namespace specconv::infer {

class Sweep {
 public:
  Sweep(Builder& into, const std::uint8_t* wants_gradient, std::size_t input_count);

  Builder& builder;

  bool wants(const Value* value) const;
  // Null if nothing has given it one.
  Value* gradient_of(const Value& value) const;

  // Adds `term` to the value's gradient, summed over the axes along which the value was broadcast
  // to `shape`. `term` broadcasts to that too.
  void give(Value& value, Value& term, const Shape& shape);
  void give(Value& value, Value& term) { give(value, term, value.shape); }

  // The value again, from a few cheap formulas if that spares storing it.
  Value& recall(Value& value, int depth = 2);
  // The same for the input of a convolution or a pooling, whose last formula may end in an
  // activation.
  Value& recall_activated(Value& value);

 private:
  struct Entry {
    bool is_wanted = false;
    Value* gradient = nullptr;
  };

  Entry& entry_of(const Value& value) const;
  Value& repeat(Node& formula, int depth);

  Entry *inputs_, *nodes_;  // by number, and by position
};

// A view that repeats any axes does nothing else.
Axes repeated_axes(const Node& view);
// A broadcast view's source, with size 1 along the repeated axes. Any other value is itself.
Value& unrepeated(Builder& builder, Value& value);

// Each gives a node's inputs their terms, from the gradient of its output.
void differentiate_map(Sweep& sweep, const Node& node, Value& gradient);
void differentiate_reduce(Sweep& sweep, const Node& node, Value& gradient);
void differentiate_view(Sweep& sweep, const Node& node, Value& gradient);
void differentiate_reshape(Sweep& sweep, const Node& node, Value& gradient);
void differentiate_concat(Sweep& sweep, const Node& node, Value& gradient);
void differentiate_resample(Sweep& sweep, const Node& node, Value& gradient);
void differentiate_pool(Sweep& sweep, const Node& node, Value& gradient);
void differentiate_conv(Sweep& sweep, const Node& node, Value& gradient);

// The gradient of the input. With slope_shows_in_result(), the result may stand in for that.
Value& through_function(Builder& builder, Function function, Value& input, Value& result,
                        Value& output_gradient);

}  // namespace specconv::infer

// Arithmetic on constants of any type, an element at a time. It is for shapes, so it is exact
// rather than fast.
#pragma once

#include "ops/onnx/call.hpp"

namespace specconv::onnx {

// Integers wrap around, and their division by zero gives zero.
Number exactly(Binary kind, sc_element_type type, Number a, Number b);

Value& convert(Builder& builder, Value& constant, sc_element_type type);

// A constant of function(a, b) for each pair of elements.
template <class PairFunction>
Value& tabulate_pairs(Builder& builder, sc_element_type type, const Value& a, const Value& b,
                      const PairFunction& function) {
  const Shape shape = common_shape(builder, a.shape, b.shape);
  if (!builder.ok()) return builder.nothing();
  const Numbers left = builder.numbers_of(a, shape), right = builder.numbers_of(b, shape);
  return builder.tabulate(type, shape,
                          [&](std::int64_t i) { return function(left.at(i), right.at(i)); });
}

// Like combine(), but also for integers and booleans, which must be constants.
Value& combine_any(Builder& builder, Binary kind, Value& a, Value& b);

}  // namespace specconv::onnx

// The arrays and tensors of graph.h, as a caller wrote them.
#pragma once

#include "base/sized_struct.hpp"
#include "ops/builder.hpp"

namespace specconv::onnx {

using namespace ops;

template <class Struct>
Struct element_of(Builder& builder, const Struct* array, std::int64_t index, const char* name) {
  // The usual case: the caller was compiled with this release's header.
  if (array != nullptr && array->size == sizeof(Struct) && array[index].size == sizeof(Struct))
    return array[index];
  Struct element{};
  sc_error cause;
  const sc_status status = read_element(array, index, name, element, &cause);
  if (status != SC_OK) builder.refuse(status) << cause.message;
  return element;
}

// Checks the type and the shape too.
Shape shape_of(Builder& builder, const sc_tensor& tensor);
Value& borrow(Builder& builder, const sc_tensor& tensor);

}  // namespace specconv::onnx

// The types of a tensor's elements.
#pragma once

#include <specconv/graph.h>

#include "base/arithmetic.hpp"

namespace specconv {

// ONNX's number for it. A plan may store values so, but a caller's tensors cannot have this type.
inline constexpr sc_element_type kBfloat16 = 16;

// 0 for a type that graphs cannot hold.
SPECCONV_INLINE constexpr Index element_bytes(sc_element_type type) {
  if (type == SC_ELEMENT_FLOAT32 || type == SC_ELEMENT_INT32) return 4;
  if (type == SC_ELEMENT_FLOAT64 || type == SC_ELEMENT_INT64) return 8;
  return type == kBfloat16 ? 2 : type == SC_ELEMENT_BOOL ? 1 : 0;
}

constexpr sc_element_type element_type_of(sc_dtype dtype) {
  return dtype == SC_FLOAT32 ? SC_ELEMENT_FLOAT32 : SC_ELEMENT_FLOAT64;
}

// Of a real type.
constexpr sc_dtype dtype_of(sc_element_type type) {
  return type == SC_ELEMENT_FLOAT64 ? SC_FLOAT64 : type == kBfloat16 ? SC_BFLOAT16 : SC_FLOAT32;
}

}  // namespace specconv

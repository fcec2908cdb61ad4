// The types of a tensor's elements.
#pragma once

#include <specconv/graph.h>

#include "base/arithmetic.hpp"

namespace specconv {

// A plan may also store its activations so.
inline constexpr sc_element_type kBfloat16 = SC_ELEMENT_BFLOAT16;

// By ONNX's numbers.
inline constexpr std::uint8_t kElementBytes[] = {0, 4, 1, 1, 0, 0, 4, 8, 0, 1, 2, 8, 0, 0, 0, 0, 2};

// 0 for a type that graphs cannot hold.
SPECCONV_INLINE constexpr Index element_bytes(sc_element_type type) {
  return static_cast<unsigned>(type) < sizeof kElementBytes ? kElementBytes[type] : 0;
}

constexpr bool is_half(sc_element_type type) {
  return type == SC_ELEMENT_FLOAT16 || type == SC_ELEMENT_BFLOAT16;
}

constexpr sc_element_type element_type_of(sc_dtype dtype) {
  return dtype == SC_FLOAT32 ? SC_ELEMENT_FLOAT32 : SC_ELEMENT_FLOAT64;
}

// Of a real type.
constexpr sc_dtype dtype_of(sc_element_type type) {
  return type == SC_ELEMENT_FLOAT64 ? SC_FLOAT64 : type == kBfloat16 ? SC_BFLOAT16 : SC_FLOAT32;
}

}  // namespace specconv

// For networks that are written in code.
#pragma once

#include <specconv/net.h>

#include <cstdint>

namespace specconv {

// With a square kernel, and the same padding on every side.
constexpr sc_layer layer_of(sc_layer_kind kind, std::int64_t outputs = 0, std::int64_t kernel = 0,
                            std::int64_t padding = 0) {
  sc_layer layer = SC_LAYER_INIT;
  layer.kind = kind;
  layer.outputs = outputs;
  layer.kernel[0] = layer.kernel[1] = kernel;
  layer.padding[0] = layer.padding[1] = padding;
  return layer;
}

}  // namespace specconv

// The epilogue's activations, from their definitions.
#pragma once

#include <specconv/conv.h>

#include <algorithm>
#include <cmath>

namespace conv_test {

// `Epilogue` is the C API's or the kernels'.
template <class Epilogue>
double activated(double x, const Epilogue& epilogue) {
  switch (epilogue.activation) {
    case SC_ACTIVATION_RELU:
      return x < 0 ? 0 : x;
    case SC_ACTIVATION_CLIP:
      return std::clamp<double>(x, epilogue.low, epilogue.high);
    case SC_ACTIVATION_LEAKY_RELU:
      return x < 0 ? x * epilogue.slope : x;
    case SC_ACTIVATION_HARD_SWISH:
      return x * (std::clamp(x + 3, 0.0, 6.0) / 6);
    case SC_ACTIVATION_SCALED_HARD_SWISH:
      return epilogue.slope * x * (std::clamp(x + 3, 0.0, 6.0) / 6) + epilogue.offset;
    case SC_ACTIVATION_SILU:
      return x / (1 + std::exp(-x));
    default:
      return x;
  }
}

}  // namespace conv_test

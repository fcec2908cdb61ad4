// Contract of the epilogue, which turns a convolution's sums into a layer's results:
//
//   result = activation(sum * scale + bias + residual)
//
// Every kernel that has one computes it with the same roundings. NaN stays NaN, and no branch
// depends on a value.
#pragma once

#include <specconv/conv.h>

#include "kernels/precision.hpp"
#include "kernels/staging.hpp"

namespace specconv::kernels {

// Each pointer may be null.
template <class T>
struct Epilogue {
  const T* scale = nullptr;        // for each channel
  const T* bias = nullptr;         // likewise
  const void* residual = nullptr;  // of the results' type and layout
  sc_activation activation = SC_ACTIVATION_NONE;
  T low = 0, high = 0, slope = 0, offset = 0;  // as in sc_conv_epilogue

  bool is_idle() const {
    return scale == nullptr && bias == nullptr && residual == nullptr &&
           activation == SC_ACTIVATION_NONE;
  }

  // The epilogue of the results, of this type, that start at this channel and element.
  SPECCONV_INLINE Epilogue from(Index channel, Index element, sc_dtype type) const {
    Epilogue moved = *this;
    if (scale != nullptr) moved.scale += channel;
    if (bias != nullptr) moved.bias += channel;
    if (residual != nullptr) moved.residual = element_at(residual, element, type);
    return moved;
  }
};

template <class T>
Epilogue<T> read_epilogue(const sc_conv_epilogue& given, const void* bias) {
  return {static_cast<const T*>(given.scale),
          static_cast<const T*>(bias),
          given.residual,
          given.activation,
          static_cast<T>(given.low),
          static_cast<T>(given.high),
          static_cast<T>(given.slope),
          static_cast<T>(given.offset)};
}

// Result (row, column) is data[row * row_stride + column].
template <class T>
struct ResultRows {
  T* data;
  Index rows, row_stride, columns;
  bool columns_are_channels;  // or else all results are of one channel
};

template <class T>
struct EpilogueKernels {
  void (*finish)(const ResultRows<T>& results, const Epilogue<T>& epilogue);
  // As Mover::scatter. Here the scale and the bias are whole vectors, with an entry for each lane.
  void (*scatter)(const Transfer& transfer, const T* buffer, const Epilogue<T>& epilogue,
                  void* memory);
  // Adds each result to sums[its channel], and its square to squares[its channel]. Only differences
  // between nearby results are summed in T, so a large mean costs the variance no accuracy.
  void (*add_moments)(const ResultRows<const T>& results, double* sums, double* squares);
};

}  // namespace specconv::kernels

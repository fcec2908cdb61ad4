// The activation alone, on vectors in the L1 cache.
#pragma once

#include "kernels/epilogue/activation.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <int kAbreast>
SPECCONV_INLINE void silu_vectors(float* values, Index count) {
  constexpr Index kWidth = kLanes<float>;
  for (; count >= kAbreast; count -= kAbreast, values += kAbreast * kWidth) {
    const auto results = silu(Abreast<float, kAbreast>::of(
        [&](int i) SPECCONV_INLINE_LAMBDA { return load(values + i * kWidth); }));
    SPECCONV_UNROLL
    for (int i = 0; i < kAbreast; ++i) store(values + i * kWidth, results[i]);
  }
  if constexpr (kAbreast > 1) silu_vectors<kAbreast / 2>(values, count);
}

template <class T>
void activate_vectors(T* values, Index count, const Epilogue<T>& epilogue) {
  if constexpr (sizeof(T) == 4 && kMostAbreast > 1) {
    if (epilogue.activation == SC_ACTIVATION_SILU)
      return silu_vectors<kRegisters / 4>(values, count);
  }
  with_activation(epilogue, [&](const auto activate) SPECCONV_INLINE_LAMBDA {
    for (Index i = 0; i < count * kLanes<T>; i += kLanes<T>)
      store(values + i, activate(load(values + i)));
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA

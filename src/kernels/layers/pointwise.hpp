// Simple activations, gates, dropout, and the preparation of images.
#pragma once

#include "kernels/elementary.hpp"

namespace specconv::kernels::SPECCONV_ISA::layers {

enum class Function { kRelu, kTanh, kAdd, kReluGrad, kTanhGrad };

template <class T, Function kFunction>
void pointwise(const T* a, const T* b, T* out, Index count) {
  for_vectors<T>({0, count}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
    const Vec<T> x = access.get(a + i);
    [[maybe_unused]] const Vec<T> y = access.get(b + i);
    if constexpr (kFunction == Function::kRelu) access.put(out + i, rectify<T>(x));
    if constexpr (kFunction == Function::kTanh) access.put(out + i, hyperbolic_tangent<T>(x));
    if constexpr (kFunction == Function::kAdd) access.put(out + i, x + y);
    if constexpr (kFunction == Function::kReluGrad) access.put(out + i, blend<T>(y > 0, x));
    if constexpr (kFunction == Function::kTanhGrad) access.put(out + i, x * (1 - y * y));
  });
}

template <class T>
void gate(const T* a, const T* factors, T* out, Index pixels, Index inner) {
  for (Index pixel = 0; pixel < pixels; ++pixel, a += inner, out += inner) {
    for_vectors<T>({0, inner}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      access.put(out + i, access.get(a + i) * access.get(factors + i));
    });
  }
}

template <class T>
void gate_grad(const T* a, const T* b, T* sums, Index pixels, Index inner) {
  __builtin_memset(sums, 0, inner * sizeof(T));
  for (Index pixel = 0; pixel < pixels; ++pixel, a += inner, b += inner) {
    for_vectors<T>({0, inner}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
      access.put(sums + i, access.get(sums + i) + access.get(a + i) * access.get(b + i));
    });
  }
}

// Two rounds of multiplying and folding, with half of the key entering before each.
SPECCONV_INLINE std::uint32_t hash(std::uint32_t number, std::uint64_t key) {
  std::uint32_t x = (number + static_cast<std::uint32_t>(key)) * 0x9E3779B1U;
  x = (x ^ x >> 16 ^ static_cast<std::uint32_t>(key >> 32)) * 0x85EBCA6BU;
  x = (x ^ x >> 13) * 0xC2B2AE35U;
  return x ^ x >> 16;
}

template <class T>
void dropout(const Dropping& dropping, const T* __restrict in, T* __restrict out) {
  const Dropping d = dropping;
  const auto scale = static_cast<T>(d.scale);
  for (Index plane = 0; plane < d.planes; ++plane) {
    for (Index pixel = 0; pixel < d.pixels; ++pixel, in += d.inner, out += d.inner) {
      std::uint32_t number = d.first + static_cast<std::uint32_t>(plane) * d.outer_step +
                             static_cast<std::uint32_t>(pixel);
      for (Index i = 0; i < d.inner; ++i, number += d.inner_step) {
        out[i] = in[i] * (scale * static_cast<T>(hash(number, d.key) >= d.threshold));
      }
    }
  }
}

template <class T>
void widen_bytes(const std::uint8_t* __restrict bytes, T* __restrict out, Index count) {
  for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(bytes[i]) * T(1.0 / 255);
}

template <class T>
void standardize(T* image, Index count) {
  // Measured from its first pixel, a blank image of any shade is exactly zero.
  const T origin = image[0];
  Vec<T> sum{};
  for_vectors<T>({0, count}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
    sum += access.keep(access.get(image + i) - origin);
  });
  const T mean = origin + sum_lanes<T>(sum) / static_cast<T>(count);
  Vec<T> squares{};
  for_vectors<T>({0, count}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
    const Vec<T> distance = access.keep(access.get(image + i) - mean);
    squares += distance * distance;
  });
  const Vec<T> variance = splat(sum_lanes<T>(squares) / static_cast<T>(count));
  const Vec<T> scale = 1 / square_root<T>(blend<T>(variance == 0, splat(T(1)), variance));
  for_vectors<T>({0, count}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
    access.put(image + i, (access.get(image + i) - mean) * scale);
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA::layers

// The preparation of images.
#pragma once

#include "kernels/vectors.hpp"

namespace specconv::kernels::SPECCONV_ISA::training {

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

}  // namespace specconv::kernels::SPECCONV_ISA::training

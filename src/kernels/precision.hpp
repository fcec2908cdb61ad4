// The three number types of a convolution. Nothing outside the kernels assumes that they are equal.
#pragma once

#include <specconv/base.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace specconv {

// Numbers that are only stored. A plan converts them to Float32's as it goes.
struct Bfloat16 {
  std::uint16_t bits;
};
struct Float16 {
  std::uint16_t bits;
};

template <class S>
using Computed = std::conditional_t<sizeof(S) == 2, float, std::remove_const_t<S>>;

constexpr int bytes_of(sc_dtype dtype) {
  return dtype == SC_FLOAT64 ? 8 : dtype == SC_FLOAT32 ? 4 : 2;
}

// A narrow tensor holds Bfloat16, though its address is passed as that of a float.
template <class T>
[[gnu::always_inline]] inline T* advanced(T* tensor, std::ptrdiff_t elements, bool is_narrow) {
  using Narrow = std::conditional_t<std::is_const_v<T>, const Bfloat16, Bfloat16>;
  return is_narrow ? reinterpret_cast<T*>(reinterpret_cast<Narrow*>(tensor) + elements)
                   : tensor + elements;
}

template <class StorageType, class SpectrumType, class SumType>
struct Precision {
  using Storage = StorageType;    // of the caller's tensors
  using Spectrum = SpectrumType;  // of transformed tiles and weights: the operands of a product
  using Sum = SumType;            // of everything that is computed: transforms, sums and the bias
};

template <class T>
using Uniform = Precision<T, T, T>;

using Float32 = Uniform<float>;
using Float64 = Uniform<double>;

// Returns body(the precision that computes with the type).
template <class Body>
auto with_precision(sc_dtype dtype, const Body& body) {
  return dtype != SC_FLOAT64 ? body(Float32{}) : body(Float64{});
}

// One Entry<P> for each precision.
template <template <class> class Entry>
struct PerPrecision : Entry<Float32>, Entry<Float64> {
  template <class P>
  const Entry<P>& of() const {
    return *this;
  }
};

}  // namespace specconv

// X(precision), for each one that has kernels.
#define SPECCONV_FOR_EACH_PRECISION(X) X(Float32) X(Float64)

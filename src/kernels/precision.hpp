// The types of a tensor's elements, and the precisions that compute with them.
#pragma once

#include <specconv/base.h>

#include <type_traits>

#include "base/arithmetic.hpp"

namespace specconv {

// A type is *narrow* if it has fewer bytes than a float. Such numbers are summed in float32.
struct Bfloat16 {
  std::uint16_t bits;
};
struct Float16 {
  std::uint16_t bits;
};

template <class S>
using Computed = std::conditional_t<sizeof(S) == 2, float, std::remove_const_t<S>>;

// The size of an element, for each sc_dtype in turn.
inline constexpr int kLog2Bytes[] = {2, 3, 1, 1};
inline constexpr sc_dtype kTypeCount = sizeof kLog2Bytes / sizeof(int);

SPECCONV_INLINE constexpr int bytes_of(sc_dtype type) { return 1 << kLog2Bytes[type]; }

// The address of a tensor whose type is chosen at run time, once that type is known to be T.
template <class T, class Void>
SPECCONV_INLINE auto* typed(Void* tensor) {
  return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(tensor);
}

template <class Void>
SPECCONV_INLINE Void* element_at(Void* tensor, Index offset, sc_dtype type) {
  return typed<std::byte>(tensor) + (offset << kLog2Bytes[type]);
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

// Returns body(the precision in which numbers of this type are summed).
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

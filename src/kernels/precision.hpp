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

// A *precision* is float or double: the type of all sums, transforms and weights in a solver.
// Returns body(a zero of the precision in which numbers of this type are summed).
template <class Body>
auto with_precision(sc_dtype dtype, const Body& body) {
  return dtype != SC_FLOAT64 ? body(float{}) : body(double{});
}

// One Entry<T> for each precision.
template <template <class> class Entry>
struct PerPrecision : Entry<float>, Entry<double> {
  template <class T>
  const Entry<T>& of() const {
    return *this;
  }
};

}  // namespace specconv

// Instantiates a function template for both precisions.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none
#define SPECCONV_INSTANTIATE(name)            \
  template decltype(name<float>) name<float>; \
  template decltype(name<double>) name<double>
// NOLINTEND(bugprone-macro-parentheses)

// The product of pairs of int16, on which both int16's and int8's kernels rest.
#pragma once

#include "kernels/simd.hpp"

namespace specconv::kernels::SPECCONV_ISA {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
inline constexpr bool kHasVnni = true;
#else
inline constexpr bool kHasVnni = false;
#endif

#if defined(__x86_64__)
// Each lane of `a` and `b` holds a pair, and each of `sums` an int32, whatever the vector's type.
// In assembly, since GCC 12 copies each sum to another register around the intrinsic.
template <class Vector>
SPECCONV_INLINE void add_integer_pairs(Vector& sums, Vector a, Vector b) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#elif defined(__AVX2__)
  Vector products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
#else
  asm("pmaddwd %2, %1; paddd %1, %0" : "+x"(sums), "+&x"(a) : "x"(b));
#endif
}
#endif

}  // namespace specconv::kernels::SPECCONV_ISA

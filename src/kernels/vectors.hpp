// Loops over arrays whose length need not be a multiple of the vector's.
#pragma once

#include "kernels/stored.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
struct WholeVector {
  template <class S>
  SPECCONV_INLINE Vec<T> get(const S* from) const {
    return Stored<S>::get(from);
  }
  template <class S>
  SPECCONV_INLINE void put(S* to, Vec<T> vector) const {
    Stored<S>::put(to, vector);
  }
  SPECCONV_INLINE Vec<T> keep(Vec<T> vector) const { return vector; }
};

template <class T>
struct PartVector {
  unsigned bits;

  template <class S>
  SPECCONV_INLINE Vec<T> get(const S* from) const {
    return Stored<S>::get(from, bits);
  }
  template <class S>
  SPECCONV_INLINE void put(S* to, Vec<T> vector) const {
    Stored<S>::put(to, vector, bits);
  }
  SPECCONV_INLINE Vec<T> keep(Vec<T> vector) const { return lanes_of<T>(bits) ? vector : Vec<T>{}; }
};

// Calls body(offset, access) for each vector of the range; `access` is one of the two above.
template <class T, class Body>
SPECCONV_INLINE void for_vectors(Range range, const Body& body) {
  Index i = range.begin;
  for (; i + kLanes<T> <= range.end; i += kLanes<T>) body(i, WholeVector<T>{});
  if constexpr (kLanes<T> != 1) {
    if (i < range.end) body(i, PartVector<T>{bit_range(0, range.end - i)});
  }
}

// `chosen` where the mask is set, else `other`. Unlike ?: on a single lane, it never becomes a
// jump.
template <class T>
SPECCONV_INLINE Vec<T> blend(Bits<T> mask, Vec<T> chosen, Vec<T> other = Vec<T>{}) {
#if defined(__AVX512F__)
  return mask ? chosen : other;
#else
#if defined(__x86_64__) && !defined(__AVX2__)
  asm("" : "+x"(mask));  // or GCC 12 merges two of these into a comparison that SSE2 lacks
#endif
  return from_bits<T>((mask & to_bits<T>(chosen)) | (~mask & to_bits<T>(other)));
#endif
}

}  // namespace specconv::kernels::SPECCONV_ISA

// Vectors of elements that may lie apart.
#pragma once

#include "kernels/strided/functions.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// The first `count` lanes of a vector, which lie side by side if kIsDense.
template <bool kIsDense>
struct Lanes {
  Index count;

  SPECCONV_INLINE Floats get(const float* from, Index stride) const {
    if constexpr (kIsDense) {
      return count == kWidth ? load(from) : load_lanes(from, bit_range(0, count));
    }
    float lanes[kWidth] = {};
    for (Index i = 0; i < count; ++i) lanes[i] = from[i * stride];
    return load(lanes);
  }

  SPECCONV_INLINE void put(float* to, Index stride, Floats vector) const {
    if constexpr (kIsDense) {
      return count == kWidth ? store(to, vector) : store_lanes(to, vector, bit_range(0, count));
    }
    for (Index i = 0; i < count; ++i) to[i * stride] = vector[i];
  }

  SPECCONV_INLINE Floats keep(Floats vector, float spare) const {
    return count == kWidth ? vector
                           : choose(lanes_of<float>(bit_range(0, count)), vector, splat(spare));
  }
};

template <bool kIsDense, class Body>
SPECCONV_INLINE void for_lanes(Range range, const Body& body) {
  Index i = range.begin;
  for (; i + kWidth <= range.end; i += kWidth) body(i, Lanes<kIsDense>{kWidth});
  if (i < range.end) body(i, Lanes<kIsDense>{range.end - i});
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

// Vectors of elements that may lie apart.
#pragma once

#include "kernels/strided/functions.hpp"

namespace specconv::kernels::SPECCONV_ISA::strided {

// The first `count` lanes of a vector, which lie side by side if kIsDense.
template <class T, bool kIsDense>
struct Lanes {
  Index count;

  template <class S>
  SPECCONV_INLINE Vec<T> get(const S* from, Index stride) const {
    if constexpr (kIsDense) {
      return count == kWidth<T> ? Stored<S>::get(from) : Stored<S>::get(from, bit_range(0, count));
    }
    T lanes[kWidth<T>] = {};
    for (Index i = 0; i < count; ++i) lanes[i] = Stored<S>::get_one(from + i * stride);
    return load(lanes);
  }

  template <class S>
  SPECCONV_INLINE void put(S* to, Index stride, Vec<T> vector) const {
    if constexpr (kIsDense) {
      return count == kWidth<T> ? Stored<S>::put(to, vector)
                                : Stored<S>::put(to, vector, bit_range(0, count));
    }
    for (Index i = 0; i < count; ++i) Stored<S>::put_one(to + i * stride, vector[i]);
  }

  SPECCONV_INLINE Vec<T> keep(Vec<T> vector, T spare) const {
    return count == kWidth<T> ? vector
                              : choose(lanes_of<T>(bit_range(0, count)), vector, splat(spare));
  }
};

template <class T, bool kIsDense, class Body>
SPECCONV_INLINE void for_lanes(Range range, const Body& body) {
  Index i = range.begin;
  for (; i + kWidth<T> <= range.end; i += kWidth<T>) body(i, Lanes<T, kIsDense>{kWidth<T>});
  if (i < range.end) body(i, Lanes<T, kIsDense>{range.end - i});
}

// Calls body(the vector's number, its first lane).
template <class T, int kVectors, class Body>
SPECCONV_INLINE void for_each_vector(const Body& body) {
  SPECCONV_UNROLL
  for (int v = 0; v < kVectors; ++v) body(v, v * kWidth<T>);
}

// As for_vectors(), but several vectors at a time where there are that many, so that they share the
// body's own loops. Calls body(offset, the count of vectors as a type, access).
template <class T, class Body>
SPECCONV_INLINE void for_runs(Index count, const Body& body) {
  Index done = 0;
  for (; done + kMostAbreast * kWidth<T> <= count; done += kMostAbreast * kWidth<T>)
    body(done, std::integral_constant<int, kMostAbreast>{}, WholeVector<T>{});
  for_vectors<T>({done, count}, [&](Index i, auto access) SPECCONV_INLINE_LAMBDA {
    body(i, std::integral_constant<int, 1>{}, access);
  });
}

}  // namespace specconv::kernels::SPECCONV_ISA::strided

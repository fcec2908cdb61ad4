// For planning, which finds its data pushed out of the caches by the last run, and would wait for
// each line in turn.
#pragma once

#include "base/arithmetic.hpp"
#include "base/isa.hpp"

namespace specconv {

template <class T>
SPECCONV_INLINE void prefetch(const T* first, std::size_t count = 1) {
  if (kBaselineIsa == SC_ISA_SCALAR || first == nullptr) return;
  for (std::size_t at = 0; at < count * sizeof(T); at += kCacheLineBytes)
    __builtin_prefetch(reinterpret_cast<const std::byte*>(first) + at, 0, 2);
}

}  // namespace specconv

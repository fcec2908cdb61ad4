// Contract of the product of windows, where they lie, with a few filters.
#pragma once

#include "base/arithmetic.hpp"
#include "base/isa.hpp"

namespace specconv::kernels {

// Terms that lie side by side in a window, and in a filter too. Offsets are in elements.
struct TermRun {
  Index source, filter, terms;
};

// out[out_rows[r] + f * out_stride] = bias[f] + the sum over runs, and i below their terms, of
//     source[source_rows[r] + run.source + i] * weights[f * filter_stride + run.filter + i]
template <class T>
struct WindowDots {
  Index rows, filters;
  const TermRun* runs;
  Index run_count;  // may be 0
  const T* source;
  const Index* source_rows;
  const T* weights;
  Index filter_stride;
  const T* bias;  // may be null
  T* out;
  const Index* out_rows;
  Index out_stride;
};

#define SPECCONV_DECLARE_KERNEL(isa, constant)      \
  namespace isa {                                   \
  template <class T>                                \
  void multiply_windows(const WindowDots<T>& dots); \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_KERNEL)
#undef SPECCONV_DECLARE_KERNEL

// For a set that is_built().
template <class T>
auto window_multiplier_for(sc_isa isa) {
#define SPECCONV_FIND_KERNEL(name, constant) \
  if (isa == (constant)) return name::multiply_windows<T>;
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_KERNEL)
#undef SPECCONV_FIND_KERNEL
  __builtin_trap();
}

}  // namespace specconv::kernels

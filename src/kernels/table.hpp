// All kernels of one instruction set, for one precision. Each part is a constant that one source
// file defines, and has its contract in one of the headers below.
#pragma once

#include <specconv/base.h>

#include "base/isa.hpp"
#include "kernels/epilogue.hpp"
#include "kernels/flat.hpp"
#include "kernels/guards.hpp"
#include "kernels/in_place.hpp"
#include "kernels/precision.hpp"
#include "kernels/products.hpp"
#include "kernels/staging.hpp"
#include "kernels/training.hpp"
#include "kernels/transforms.hpp"

// X(type, name)
#define SPECCONV_FOR_EACH_KERNEL_PART(X) \
  X(TransferKernels<T>, transfers)       \
  X(ScreenKernels<T>, screens)           \
  X(GuardKernels<T>, guards)             \
  X(WinogradKernels<T>, winograd)        \
  X(FftKernels<T>, fft)                  \
  X(flat::Fft<T>, flat_fft)              \
  X(flat::Rows<T>, flat_rows)            \
  X(ProductKernels<T>, real)             \
  X(ProductKernels<T>, complex)          \
  X(PolarKernels<T>, polar)              \
  X(DirectKernels<T>, direct)            \
  X(StencilTable<T>, stencils)           \
  X(PlacedKernel<T>, placed_dense)       \
  X(PlacedKernel<T>, placed_depthwise)   \
  X(PlacedKernel<T>, placed_members)     \
  X(EpilogueKernels<T>, epilogue)        \
  X(TrainingKernels<T>, training)

namespace specconv::kernels {

template <class T>
struct Table {
  Index lanes;  // of T in a vector
#define SPECCONV_MEMBER(type, name) const type& name;
  SPECCONV_FOR_EACH_KERNEL_PART(SPECCONV_MEMBER)
#undef SPECCONV_MEMBER
};

// For a set that is_built().
template <class T>
Table<T> table_for(sc_isa isa);

// Each instruction set has its parts as the members of Kernels<T>.
#define SPECCONV_DECLARE_PART(type, name) static const type name;
#define SPECCONV_DECLARE_PARTS(isa, constant)                                          \
  namespace isa {                                                                      \
  template <class T>                                                                   \
  struct Kernels {                                                                     \
    SPECCONV_FOR_EACH_KERNEL_PART(SPECCONV_DECLARE_PART)                               \
  };                                                                                   \
  extern template struct Kernels<float>;                                               \
  extern template struct Kernels<double>;                                              \
  extern const TrainingKernels<float> kPredictionKernels; /* without the optimisers */ \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_PARTS)
#undef SPECCONV_DECLARE_PARTS
#undef SPECCONV_DECLARE_PART

}  // namespace specconv::kernels

// Follows the definition of a part.
#define SPECCONV_INSTANTIATE_PART(name)                         \
  template decltype(Kernels<float>::name) Kernels<float>::name; \
  template decltype(Kernels<double>::name) Kernels<double>::name

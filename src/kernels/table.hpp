// All kernels of one instruction set, for one precision. Each part is a constant that one source
// file defines, and has its contract in one of the headers below.
#pragma once

#include <specconv/base.h>

#include "base/isa.hpp"
#include "kernels/epilogue.hpp"
#include "kernels/guards.hpp"
#include "kernels/in_place.hpp"
#include "kernels/precision.hpp"
#include "kernels/products.hpp"
#include "kernels/staging.hpp"
#include "kernels/training.hpp"
#include "kernels/transforms.hpp"

// X(type, name)
#define SPECCONV_FOR_EACH_KERNEL_PART(X)             \
  X(TransferKernels<P>, transfers)                   \
  X(ScreenKernels<typename P::Sum>, screens)         \
  X(GuardKernels<P>, guards)                         \
  X(WinogradKernels<P>, winograd)                    \
  X(FftKernels<P>, fft)                              \
  X(flat::Fft<typename P::Sum>, flat_fft)            \
  X(flat::Rows<typename P::Sum>, flat_rows)          \
  X(ProductKernels<P>, real)                         \
  X(ProductKernels<P>, complex)                      \
  X(PolarKernels<P>, polar)                          \
  X(DirectKernels<typename P::Sum>, direct)          \
  X(StencilTable<typename P::Sum>, stencils)         \
  X(PlacedKernel<typename P::Sum>, placed_dense)     \
  X(PlacedKernel<typename P::Sum>, placed_depthwise) \
  X(PlacedKernel<typename P::Sum>, placed_members)   \
  X(EpilogueKernels<typename P::Sum>, epilogue)      \
  X(TrainingKernels<typename P::Sum>, training)

namespace specconv::kernels {

// In flat.hpp, which only one solver needs.
namespace flat {
template <class T>
struct Fft;
template <class T>
struct Rows;
}  // namespace flat

template <class P>
struct Table {
  Index lanes;  // of P::Sum in a vector
#define SPECCONV_MEMBER(type, name) const type& name;
  SPECCONV_FOR_EACH_KERNEL_PART(SPECCONV_MEMBER)
#undef SPECCONV_MEMBER
};

// For a set that is_built().
template <class P>
Table<P> table_for(sc_isa isa);

#define SPECCONV_DECLARE_PART(type, name) \
  template <class P>                      \
  const type& name##_kernels();
#define SPECCONV_DECLARE_PARTS(isa, constant)                                          \
  namespace isa {                                                                      \
  SPECCONV_FOR_EACH_KERNEL_PART(SPECCONV_DECLARE_PART)                                 \
  extern const TrainingKernels<float> kPredictionKernels; /* without the optimisers */ \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_PARTS)
#undef SPECCONV_DECLARE_PARTS
#undef SPECCONV_DECLARE_PART

}  // namespace specconv::kernels

// Follows the definition of a part's function.
#define SPECCONV_INSTANTIATE_PART(name)                                   \
  template decltype(name##_kernels<Float32>()) name##_kernels<Float32>(); \
  template decltype(name##_kernels<Float64>()) name##_kernels<Float64>()

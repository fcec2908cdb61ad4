#include "kernels/strided.hpp"

namespace specconv::kernels {

template <class T>
const StridedKernels<T>& strided_kernels_for([[maybe_unused]] sc_isa isa) {
#define SPECCONV_FIND_TABLE(name, constant)                                     \
  if constexpr (sizeof(T) == 4 || (constant) == kBaselineIsa) {                 \
    if (sizeof(T) != 4 || isa == (constant)) return name::strided_kernels<T>(); \
  }
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_TABLE)
  __builtin_trap();
}

template const StridedKernels<float>& strided_kernels_for(sc_isa);
template const StridedKernels<double>& strided_kernels_for(sc_isa);

}  // namespace specconv::kernels

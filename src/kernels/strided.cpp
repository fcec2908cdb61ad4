#include "kernels/strided.hpp"

namespace specconv::kernels {

const StridedKernels& strided_kernels_for(sc_isa isa) {
#define SPECCONV_FIND_TABLE(name, constant) \
  if (isa == (constant)) return name::strided_kernels();
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_TABLE)
  __builtin_trap();
}

}  // namespace specconv::kernels

#include "kernels/typed.hpp"

namespace specconv::kernels {

const TypedKernels& typed_kernels_for(sc_isa isa) {
#define SPECCONV_FIND_TABLE(name, constant) \
  if (isa == (constant)) return name::kTypedKernels;
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_TABLE)
  __builtin_trap();
}

}  // namespace specconv::kernels

#include "kernels/strided.hpp"

namespace specconv::kernels {

const StridedKernels& strided_kernels_for(sc_element_type type, sc_isa isa) {
#define SPECCONV_FIND_TABLE(name, constant) \
  if (isa == (constant))                    \
    return type == SC_ELEMENT_FLOAT64 ? name::kStridedFloat64 : name::kStridedFloat32;
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_TABLE)
  __builtin_trap();
}

}  // namespace specconv::kernels

#include "kernels/int8.hpp"

namespace specconv::kernels {

const Int8Kernels& int8_kernels_for(const sc_machine& machine) {
#define SPECCONV_FIND_TABLE(name, constant) \
  if (machine.isa == (constant)) return name::kInt8Kernels;
  if ((machine.features & SC_FEATURE_VNNI) != 0) {
    SPECCONV_FOR_EACH_VNNI_ISA(SPECCONV_FIND_TABLE)
  }
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_TABLE)
  __builtin_trap();
}

}  // namespace specconv::kernels

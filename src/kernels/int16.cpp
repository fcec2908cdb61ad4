#include "kernels/int16.hpp"

namespace specconv::kernels {

const Int16Kernels* int16_kernels_for([[maybe_unused]] const sc_machine& machine) {
#define SPECCONV_FIND_TABLE(name, constant, needed)                                  \
  if (machine.isa == (constant) && (machine.features & SC_FEATURE_VNNI) == (needed)) \
    return &name::kInt16Kernels;
  SPECCONV_FOR_EACH_INT16_ISA(SPECCONV_FIND_TABLE)
  return nullptr;
}

}  // namespace specconv::kernels

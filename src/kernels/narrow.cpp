#include "kernels/narrow.hpp"

namespace specconv::kernels {

const NarrowKernels* narrow_kernels_for(const sc_machine& machine) {
  if ((machine.features & SC_FEATURE_BFLOAT16) == 0) return nullptr;
#define SPECCONV_FIND_TABLE(name, constant) \
  if (machine.isa == (constant)) return &name::kNarrowKernels;
  SPECCONV_FOR_EACH_NARROW_ISA(SPECCONV_FIND_TABLE)
  return nullptr;
}

Convert converter_for(const sc_machine& machine) {
  if (const NarrowKernels* narrow = narrow_kernels_for(machine)) return narrow->convert;
#define SPECCONV_FIND_CONVERTER(name, constant) \
  if (machine.isa == (constant)) return name::convert;
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_CONVERTER)
  __builtin_trap();
}

}  // namespace specconv::kernels

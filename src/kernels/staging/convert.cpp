#include "kernels/staging/convert.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// It needs no transpose: only plans that have the narrow kernels reorder a copy's axes.
void convert(Extent extent, TypedMatrix from, TypedMatrix to) {
  convert_matrix</*kTransposes=*/false>(extent, from, to);
}

}  // namespace specconv::kernels::SPECCONV_ISA

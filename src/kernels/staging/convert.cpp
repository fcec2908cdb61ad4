#include "kernels/staging/convert.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// Without the narrow kernels, copies keep the order of their axes.
void convert(Extent extent, TypedMatrix from, TypedMatrix to) {
  convert_matrix</*kTransposes=*/false>(extent, from, to);
}

}  // namespace specconv::kernels::SPECCONV_ISA

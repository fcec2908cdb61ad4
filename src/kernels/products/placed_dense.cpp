// The in-place matrix product.
#include "kernels/products/placed.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
constinit const PlacedKernel<T> Kernels<T>::placed_dense =
    PlacedBlocks<T, Spread::kScalar, kRegisters == 32 ? 4 : 3, kRegisters * 3 / 4>::kernel();
SPECCONV_INSTANTIATE_PART(placed_dense);

}  // namespace specconv::kernels::SPECCONV_ISA

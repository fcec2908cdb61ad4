// The in-place matrix product.
#include "kernels/products/placed.hpp"
#include "kernels/products/sliding.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
constinit const PlacedKernel<T> Kernels<T>::placed_dense = with_slides<Spread::kScalar, 2, 3, 5>(
    PlacedBlocks<T, Spread::kScalar, kRegisters == 32 ? 4 : 3, kRegisters * 3 / 4>::kernel());
SPECCONV_INSTANTIATE_PART(placed_dense);

}  // namespace specconv::kernels::SPECCONV_ISA

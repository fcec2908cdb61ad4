// The in-place products whose vectors span several groups.
#include "kernels/products/placed.hpp"
#include "kernels/products/sliding.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
constinit const PlacedKernel<T> Kernels<T>::placed_depthwise =
    with_slides<Spread::kVector, 3, 5, 7>(
        PlacedBlocks<T, Spread::kVector, kRegisters / 8, kRegisters * 5 / 8>::kernel());
SPECCONV_INSTANTIATE_PART(placed_depthwise);

template <class T>
constinit const PlacedKernel<T> Kernels<T>::placed_members = [] {
  if constexpr (kCanPermute<T>) {
    return with_slides<Spread::kMember, 3>(
        PlacedBlocks<T, Spread::kMember, 2, kRegisters / 2>::kernel());
  } else {
    return PlacedKernel<T>{};
  }
}();
SPECCONV_INSTANTIATE_PART(placed_members);

}  // namespace specconv::kernels::SPECCONV_ISA

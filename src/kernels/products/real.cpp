// Real products: of Winograd's spectra, and of direct convolution's points.
#include "kernels/products/contraction.hpp"
#include "kernels/products/lane_product.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// Three quarters of the registers hold sums.
constexpr int kSums = kRegisters * 3 / 4;
constexpr int kDirectPanel = kRegisters == 32 ? 6 : 3;

template <class T>
using MatrixProduct = BlockedContraction<Real<T>, Scalars::kLeft, kRegisters / 8, kSums>;

template <class T>
constinit const ProductKernels<T> Kernels<T>::real = {MatrixProduct<T>::contractor(),
                                                      LaneProducts<Real<T>, false>::kernels(),
                                                      LaneProducts<Real<T>, true>::kernels()};
SPECCONV_INSTANTIATE_PART(real);

template <class T>
constinit const DirectKernels<T> Kernels<T>::direct = {
    MatrixProduct<T>::contractor(),
    BlockedContraction<Real<T>, Scalars::kRight, kDirectPanel, kSums>::contractor(),
    BlockedContraction<Real<T>, Scalars::kNone, 2, kSums>::contractor(),
    BlockedContraction<Real<T>, Scalars::kOut, kDirectPanel, kSums>::contractor()};
SPECCONV_INSTANTIATE_PART(direct);

}  // namespace specconv::kernels::SPECCONV_ISA

// Products of complex spectra in rectangular form.
#include "kernels/products/contraction.hpp"
#include "kernels/products/lane_product.hpp"
#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {

// With only sixteen registers, Gauss's third sum costs more than the multiplication that it saves.
template <class T>
using ComplexContraction =
    std::conditional_t<kRegisters == 32, BlockedContraction<Gauss<T>, Scalars::kLeft, 2, 8>,
                       BlockedContraction<Rectangular<T>, Scalars::kLeft, 1, 6>>;

template <class T>
constinit const ProductKernels<T> Kernels<T>::complex = {
    ComplexContraction<T>::contractor(), LaneProducts<Rectangular<T>, false>::kernels(),
    LaneProducts<Rectangular<T>, true>::kernels()};
SPECCONV_INSTANTIATE_PART(complex);

}  // namespace specconv::kernels::SPECCONV_ISA

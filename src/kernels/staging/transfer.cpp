#include "kernels/staging/transfer.hpp"

#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
constinit const TransferKernels<T> Kernels<T>::transfers = {
    kLanes<T>, kLanes<T> >= 8 ? 2 : 1, {moves::gather<T>, moves::scatter<T>}};
SPECCONV_INSTANTIATE_PART(transfers);

}  // namespace specconv::kernels::SPECCONV_ISA

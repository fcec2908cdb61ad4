#include "kernels/staging/transfer.hpp"

#include "kernels/table.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class P>
const TransferKernels<P>& transfers_kernels() {
  using namespace moves;
  using T = typename P::Sum;
  static constexpr TransferKernels<P> kKernels = {
      kLanes<T>, kLanes<T> >= 8 ? 2 : 1, {gather<T>, scatter<T>}};
  return kKernels;
}
SPECCONV_INSTANTIATE_PART(transfers);

}  // namespace specconv::kernels::SPECCONV_ISA

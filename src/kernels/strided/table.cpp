#include "kernels/strided/map.hpp"
#include "kernels/strided/pooling.hpp"
#include "kernels/strided/reductions.hpp"

namespace specconv::kernels::SPECCONV_ISA {

const StridedKernels& strided_kernels() {
  static constexpr StridedKernels kTable = {strided::copy,   strided::map,
                                            strided::reduce, strided::pool,
                                            strided::unpool, strided::normalize_rows};
  return kTable;
}

}  // namespace specconv::kernels::SPECCONV_ISA

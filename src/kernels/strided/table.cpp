#include "kernels/strided/interpreter.hpp"
#include "kernels/strided/pooling.hpp"
#include "kernels/strided/reductions.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template <class T>
const StridedKernels<T>& strided_kernels() {
  static constexpr StridedKernels<T> kTable = {
      strided::copy<T>, strided::map<T>,    strided::Interpreter<T>::run, strided::reduce<T>,
      strided::pool<T>, strided::unpool<T>, strided::normalize_rows<T>};
  return kTable;
}

template const StridedKernels<float>& strided_kernels();
#if !defined(__AVX2__)
template const StridedKernels<double>& strided_kernels();
#endif

}  // namespace specconv::kernels::SPECCONV_ISA

#include "kernels/epilogue/scatter.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template void finish_and_scatter(const Transfer&, const float*, const Epilogue<float>&, float*);
template void finish_and_scatter(const Transfer&, const double*, const Epilogue<double>&, double*);

}  // namespace specconv::kernels::SPECCONV_ISA

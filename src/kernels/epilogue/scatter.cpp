#include "kernels/epilogue/scatter.hpp"

namespace specconv::kernels::SPECCONV_ISA {

template void finish_and_scatter<float>(const Transfer&, const float*, const Epilogue<float>&,
                                        void*);
template void finish_and_scatter<double>(const Transfer&, const double*, const Epilogue<double>&,
                                         void*);

}  // namespace specconv::kernels::SPECCONV_ISA

#include "kernels/epilogue/scatter.hpp"

namespace specconv::kernels::SPECCONV_ISA {

SPECCONV_INSTANTIATE(finish_and_scatter);

}  // namespace specconv::kernels::SPECCONV_ISA

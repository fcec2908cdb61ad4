#include "kernels/int8/elements.hpp"
#include "kernels/int8/stages.hpp"
#include "kernels/int8/winograd.hpp"

namespace specconv::kernels::SPECCONV_ISA {

constexpr bool kHasVectors = kVectorBytes > 0;

constinit const Int8Kernels kInt8Kernels = {
    .lanes = int8::kWidth,
    .products = kInt8Products,
    .quantize = int8::quantize,
    .dequantize = int8::dequantize,
    .combine = int8::combine,
    .look_up = int8::look_up,
    .pool = {kHasVectors ? int8::pool<flip_of(SC_ELEMENT_UINT8)> : nullptr,
             kHasVectors ? int8::pool<flip_of(SC_ELEMENT_INT8)> : nullptr},
    .copy = int8::copy,
    .interleave = int8::interleave,
    .find_factors = int8::find_factors,
    .finish = int8::finish,
    .transform = kHasVectors ? int8::transform : nullptr,
    .invert = kHasVectors ? int8::invert : nullptr,
};

}  // namespace specconv::kernels::SPECCONV_ISA

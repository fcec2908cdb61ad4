// Contract of the kernels for tensors of 16-bit numbers. All arithmetic is still float32's.
//
// Every instruction set can convert. The rest is one optional table, built around an instruction
// that multiplies a *pair* of bfloat16 numbers by another, and adds both products to a float. A
// pair travels in the bits of a float, with its first number in the low half.
#pragma once

#include "kernels/in_place.hpp"
#include "kernels/precision.hpp"
#include "kernels/products.hpp"
#include "kernels/strided.hpp"

namespace specconv::kernels {

// A Matrix of float32, bfloat16 or float16.
struct TypedMatrix {
  void* data;
  sc_dtype type;
  Index row_stride, column_stride;
};

// Rounds to the nearest, and a tie to even. Unless one side is float32, both are bfloat16.
using Convert = void (*)(Extent extent, TypedMatrix from, TypedMatrix to);

// Vector i of `to` pairs vector i of `first` with that of `second`. Strides are in floats.
struct Pairing {
  const float *first, *second;
  Index from_stride;
  float* to;
  Index to_stride;
  Index count;
};

// The kernels that read, multiply in or write one narrow type, which today is bfloat16.
struct NarrowKernels {
  Convert convert;  // this one can also transpose in registers
  Mover<float> tensors;
  decltype(EpilogueKernels<float>::scatter) finish_and_scatter;
  void (*pair)(const Pairing& pairing);
  // Each operand is a pair of real and imaginary part. A sum is still two vectors of floats.
  Contractor<float> complex;

  // The products in place write float32 or the narrow type. Here a term is two adjacent elements of
  // a narrow left operand, times a vector of pairs. `copy` pairs each two rows, an odd one with 0.
  PlacedKernel<float> placed_pairs;
  // The left operand is narrow. The right one is float32 at index 0, and narrow at index 1.
  PlacedKernel<float> placed_depthwise[2], placed_members[2];

  void (*pool)(const WindowRun& run);
  void (*unpool)(const WindowRun& run, Index stride, const WindowRun& into);
};

// Null unless the machine has SC_FEATURE_BFLOAT16, and its instruction set a table for that.
const NarrowKernels* narrow_kernels_for(const sc_machine& machine);
Convert converter_for(const sc_machine& machine);

#define SPECCONV_DECLARE_CONVERTER(isa, constant)                \
  namespace isa {                                                \
  void convert(Extent extent, TypedMatrix from, TypedMatrix to); \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_CONVERTER)
#undef SPECCONV_DECLARE_CONVERTER

#define SPECCONV_DECLARE_TABLE(isa, constant) \
  namespace isa {                             \
  extern const NarrowKernels kNarrowKernels;  \
  }
SPECCONV_FOR_EACH_NARROW_ISA(SPECCONV_DECLARE_TABLE)
#undef SPECCONV_DECLARE_TABLE

}  // namespace specconv::kernels

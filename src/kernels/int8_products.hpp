// Contract of the in-place product on integers. A lane of each operand is a *quad* of four bytes or
// a *pair* of int16, and a term adds all of their products to a sum of 32 bits. Nothing saturates:
// sums are exact modulo 2^32.
#pragma once

#include "kernels/in_place.hpp"

namespace specconv::kernels {

// They have no epilogue and do not accumulate. They read and write whole vectors, so every operand
// needs room up to the end of its last one.
struct Int8Products {
  // Unsigned bytes on the left, where offsets count bytes, by signed ones on the right.
  PlacedKernel<unsigned> quads;
  // The same under Spread::kVector, where all offsets count quads.
  PlacedKernel<unsigned> depthwise;
  // All offsets count pairs. Scalar code lacks it.
  PlacedKernel<unsigned> pairs;
  double quad_cycles, pair_cycles;  // of a term, for one vector of sums
};

}  // namespace specconv::kernels

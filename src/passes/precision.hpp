// Chooses the values that the arena holds as bfloat16.
#pragma once

#include "ops/builder.hpp"

namespace specconv::passes {

using namespace ops;

// They are those that lie between two convolutions of one pass. So statistics, and whatever follows
// the last convolution, stay float32. It comes after fusion and before the layout.
void narrow_activations(Builder& builder);

}  // namespace specconv::passes

// The backward pass, as further nodes of the same graph. It is then fused, laid out and given
// memory together with the forward one, so what it reads of that is saved by merely living on in
// the arena.
#pragma once

#include "ops/tensors.hpp"

namespace specconv::passes {

using namespace ops;

// It leads from the outputs that have a Value::gradient_array to the inputs that have one, and adds
// an output for each of the latter. If nothing depends on such an input, that output is zeros, or
// without `writes_zeros` an empty vector.
void add_backward_pass(Builder& builder, bool writes_zeros);

}  // namespace specconv::passes

// Joins a convolution to the passes over memory on both sides of it. Batch normalisation's scale
// and activation are then applied just before the convolution loads a few samples, and the next
// one's sums are taken while the results are still in the cache: under every solver, and in the
// backward pass too.
#pragma once

#include "ops/builder.hpp"

namespace specconv::passes {

using namespace ops;

// The last rewrite, after the layout. A node that is split gets operands of its own, which have
// the shape of one micro-batch's samples, so its operator need not know. Those know no readers.
void form_groups(Builder& builder);

}  // namespace specconv::passes

// Fused groups: runs of nodes that take a piece of their tensors through all of them before the
// next piece, so that what lies between them stays in the cache. A node that is split has operands
// of its own, with the shapes of a piece, so its operator need not know. Those operands know no
// readers.
#pragma once

#include "ops/builder.hpp"

namespace specconv::passes {

// For inference, pieces are bands of rows or whole samples. The first of these comes before the
// layout, which it constrains, and the second after it.
void choose_bands(ops::Builder& builder);
void form_bands(ops::Builder& builder);

// For training, after the layout. It joins a convolution to the passes over memory on both sides of
// it. Batch normalisation's scale and activation are then applied just before the convolution loads
// a few samples, and the next one's sums are taken while the results are still in the cache.
void form_micro_batches(ops::Builder& builder);

}  // namespace specconv::passes

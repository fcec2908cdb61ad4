// Into how many micro-batches a fused group cuts its samples, and who takes them. That follows from
// its anchor: a convolution, a pooling, or the gradient of either.
#pragma once

#include "ops/primitives/primitives.hpp"

namespace specconv::passes {

using namespace ops;

bool is_pooling(const Node& node);
// The image that an anchor writes, or whose gradient it reads.
const Value& result_of(const Node& anchor);

// The workers are those of graph::FusedGroup.
struct MicroBatches {
  int count, workers;
};
MicroBatches choose_micro_batches(const Node& anchor, const sc_machine& machine);

}  // namespace specconv::passes

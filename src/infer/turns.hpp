// Into how many turns a stretch cuts its samples, and who takes them. That follows from its anchor:
// a convolution, a pooling, or the gradient of either.
#pragma once

#include "ops/strided/operators.hpp"

namespace specconv::infer {

// Null if the node is no convolution, nor the gradient of one.
const ops::strided::Conv* convolution_of(const graph::Node& node);
bool is_pooling(const graph::Node& node);
// The image that an anchor writes, or whose gradient it reads.
const graph::Value& result_of(const graph::Node& anchor);

// As in graph::Stretch.
struct Turns {
  int count, workers;
};
Turns choose_turns(const graph::Node& anchor, const sc_machine& machine);

}  // namespace specconv::infer

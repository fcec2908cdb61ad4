// Pooling with vectors along an image's rows, for when its channels would not fill them.
#pragma once

#include "ops/primitives/loops.hpp"

namespace specconv::ops {

// Whether a row's window is short enough for it. Only then may a kPool's output be channels first.
bool can_pool_rows(const Node& node);
// For a kPool that has been placed.
bool pools_rows(const Node& node);

std::int64_t pool_rows_scratch_bytes(const Node& node, const Target& target);
void pool_rows(const Node& node, const Frame& frame);

}  // namespace specconv::ops

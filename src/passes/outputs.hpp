// Lets nodes write a graph's outputs where the caller wants them, and so saves a copy of each.
#pragma once

#include "ops/builder.hpp"

namespace specconv::passes {

// In place of lay_out().
void lay_out_into_outputs(ops::Builder& builder);

}  // namespace specconv::passes

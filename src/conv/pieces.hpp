// One plan serves all the pieces of a layer that is computed a few rows or samples at a time. It is
// made for the largest, as if that lay inside the image and met no padding. The others have the
// same strides and weights, and differ only in their sizes and padding.
#pragma once

#include "conv/solver.hpp"

namespace specconv::conv {

// Gives a problem the sizes and padding of a piece. Returns whether that changed any.
bool resize_to(const sc_conv_problem& piece, Problem& problem);

// For a plan that was made under Judge::needs_refit.
void refit(const Problem& piece, SweepPlan& plan);

}  // namespace specconv::conv

// Finds out whether any of a graph's samples can reach another's answer.
#pragma once

#include "io/models/graph_draft.hpp"

namespace specconv::cli {

// Whether each half of the batch is sure to keep its answers whatever the other half holds, with
// these weights or any others. The graph has one output. May throw host::ModelError.
bool keeps_halves_apart(io::GraphDraft graph, const sc_tensor& input,
                        std::span<const float> values);

}  // namespace specconv::cli

// What can be learnt of a graph before its inputs are given.
#pragma once

#include <vector>

#include "engine/plan.hpp"

namespace specconv::host {

// For each input, whether its values decide shapes.
std::vector<bool> find_shaping_inputs(const sc_graph& graph, const sc_graph_options& options);

// Gives free sizes a likely value, and returns whether there were any.
bool guess_free_sizes(std::span<sc_tensor> inputs);

// Each throws if the graph can never run. The first names every operator that is missing.
void refuse_missing_operators(const sc_graph& graph);
void refuse_unsupported(const engine::Source& source);

}  // namespace specconv::host

// What can be learnt of a graph before its inputs are given.
#pragma once

#include <specconv/graph.h>

#include <vector>

namespace specconv::host {

// For each input, whether its values decide shapes.
std::vector<bool> find_shaping_inputs(const sc_graph& graph, const sc_graph_options& options);

// Throws if the graph can never run, and then names every operator that is missing.
void refuse_unsupported(const sc_graph& graph, const sc_graph_options& options);

}  // namespace specconv::host

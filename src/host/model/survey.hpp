// What can be learnt of a graph before its inputs are given.
#pragma once

#include <vector>

#include "engine/plan.hpp"

namespace specconv::host {

inline constexpr std::int64_t kMostShapingElements = 4096;

// For each input, whether its values decide shapes.
std::vector<bool> find_shaping_inputs(const sc_graph& graph, const sc_graph_options& options);

// Gives free sizes a likely value, and returns whether there were any.
bool guess_free_sizes(std::span<sc_tensor> inputs);

// Returns what the graph computes from its constants alone, in `heap`. If the graph can never run,
// it throws, and names every obstacle.
onnx::Constants admit(engine::Source source, graph::Heap& heap);

}  // namespace specconv::host

// Chooses the parts of a graph that specconv takes.
#pragma once

#include "session_graph.hpp"
#include "settings.hpp"

namespace specconv::provider {

// Each part loads as a model, and no path leaves one and comes back to it. The logger hears why
// nodes were refused.
std::vector<Members> choose_parts(const SessionGraph& graph, const Settings& settings,
                                  const OrtLogger& logger);

bool is_convolution(std::string_view op);

}  // namespace specconv::provider

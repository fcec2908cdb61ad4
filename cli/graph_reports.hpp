// What `info` and `bench` say of a model that runs as a graph.
#pragma once

#include "commands.hpp"

namespace specconv::cli {

int describe_graph(const InfoOptions& options, const CommonOptions& common);
int time_graph(const LayerOptions& options, const CommonOptions& common);

}  // namespace specconv::cli

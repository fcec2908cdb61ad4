// Plans each node of a graph whose shapes are known, and places every buffer.
#pragma once

#include "graph/graph.hpp"

namespace specconv::graph {

// What a Frame must lend to the graph. The first four are whole cache lines.
struct Footprint {
  std::int64_t arena_bytes = 0;
  std::int64_t scratch_bytes = 0;
  std::int64_t worker_scratch_bytes = 0;  // the part of it for each of a stretch's workers
  std::int64_t prepared_bytes = 0;
  std::int64_t capped_bytes = 0;  // the most that any node takes under Target::scratch_cap_bytes
};

sc_status plan(Graph& graph, const Target& target, Footprint& footprint, sc_error* error);

}  // namespace specconv::graph

// A graph with all that running it needs: each node planned, and every buffer placed.
#pragma once

#include "graph/graph.hpp"
#include "graph/heap.hpp"

namespace specconv::graph {

// What a run must lend to the graph. All but `capped_bytes` are whole cache lines.
struct Footprint {
  std::int64_t arena_bytes = 0;
  std::int64_t scratch_bytes = 0;
  std::int64_t worker_scratch_bytes = 0;  // the part of it for each of a group's workers
  std::int64_t prepared_bytes = 0;
  std::int64_t capped_bytes = 0;  // the most that any node takes under Target::scratch_cap_bytes
};

struct Plan {
  Graph graph;
  Target target;
  Footprint footprint;
  std::span<Node*> steps;   // the nodes that have work to do
  Index forward_steps = 0;  // the rest are the backward pass

  Range forward() const { return {0, forward_steps}; }
  Range backward() const { return {forward_steps, static_cast<Index>(steps.size())}; }
};

// For a graph that has been laid out. It may be called again after a change to the target's caps.
sc_status plan_nodes(Plan& plan, Heap& heap, sc_error* error);

}  // namespace specconv::graph

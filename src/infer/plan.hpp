// A graph for given inputs: read, fused, laid out and planned.
#pragma once

#include "graph/plan.hpp"
#include "ops/strided/weight_store.hpp"

struct sc_graph_plan {
  specconv::graph::Graph graph;
  sc_machine machine = SC_MACHINE_INIT;
  sc_dtype dtype = SC_FLOAT32;
  specconv::graph::Footprint footprint;
  std::span<const specconv::graph::Node*> steps;  // the nodes that have work to do
  std::size_t forward_steps = 0;                  // the rest are the backward pass
  bool is_prepared = false;
};

namespace specconv::infer {

// `options` may be null. Afterwards, options.machine points to `machine`.
sc_status read_options(const sc_graph_options* given, sc_graph_options& options,
                       sc_machine& machine, sc_error* error);

// Only reads the graph, which finds what it cannot run.
sc_status try_graph(const sc_graph& graph, const sc_tensor* inputs, const sc_graph_options& options,
                    graph::Heap& heap, sc_error* error);

// The graph and the options have been read. The store may serve other plans of the same graph.
// `wants_gradient` is null, or has a flag for each input; see gradients/gradients.hpp.
sc_status make_plan(const sc_graph& graph, const sc_tensor* inputs, const sc_graph_options& options,
                    const std::uint8_t* wants_gradient, graph::Heap& heap,
                    graph::WeightStore& store, sc_graph_plan*& plan, sc_error* error);

sc_status check_arrays(const sc_graph_plan& plan, const void* const* inputs, void* const* outputs,
                       sc_error* error);

// Cuts the arena from the front of a whole workspace, which leaves the scratch.
std::byte* take_arena(const sc_graph_plan& plan, sc_context& context);

// What some steps of a prepared plan work on. The context's workspace is only their scratch.
struct Arrays {
  const void* const* inputs;
  void* const* outputs;
  std::byte* arena;
};
void prepare_steps(sc_graph_plan& plan, sc_context context);
sc_status run_steps(const sc_graph_plan& plan, Range steps, const Arrays& arrays,
                    const sc_context& context, sc_error* error);

}  // namespace specconv::infer

// The plans of graph.h and model.h: an sc_graph, for given inputs.
#pragma once

#include "engine/edition.hpp"
#include "graph/executor.hpp"
#include "ops/onnx/reader.hpp"
#include "ops/primitives/weight_store.hpp"

struct sc_graph_plan : specconv::graph::Plan {
  bool is_prepared = false;
};

namespace specconv::engine {

// `given` may be null. Afterwards, options.machine points to `machine`.
sc_status read_options(const sc_graph_options* given, sc_graph_options& options,
                       sc_machine& machine, sc_error* error);

// All that the plans of one graph have in common. The graph and the options have been read.
struct Source {
  Edition edition;
  const sc_graph& graph;
  const sc_graph_options& options;
  graph::WeightStore* store = nullptr;  // null leaves the weights unprepared
  const onnx::Constants* constants = nullptr;
  // Null, or a flag for each input. The plan then trains: the outputs' gradients follow its inputs,
  // and the gradients of the flagged inputs follow its outputs.
  const std::uint8_t* wants_gradient = nullptr;
};

sc_status make_target(const Source& source, graph::Heap& heap, graph::Target& target,
                      sc_error* error);

sc_status fold_constants(const Source& source, graph::Heap& heap, onnx::Constants& constants,
                         sc_error* error);

sc_status make_plan(const Source& source, const sc_tensor* inputs, graph::Heap& heap,
                    sc_graph_plan*& plan, sc_error* error);

sc_status check_arrays(const sc_graph_plan& plan, const void* const* inputs, void* const* outputs,
                       sc_error* error);

// Cuts the arena from the front of a whole workspace, which leaves the scratch.
std::byte* take_arena(const sc_graph_plan& plan, sc_context& context);

// The context's workspace is only the scratch. If it has a clock, that times the steps.
sc_status run_steps(const sc_graph_plan& plan, Range steps, graph::Arrays arrays,
                    sc_context context, sc_error* error);

}  // namespace specconv::engine

#include "infer/plan.hpp"

#include "base/machine.hpp"
#include "base/sized_struct.hpp"
#include "infer/fusion/fusion.hpp"
#include "infer/gradients/gradients.hpp"
#include "infer/narrowing.hpp"
#include "infer/reader.hpp"
#include "infer/stretches.hpp"
#include "kernels/narrow.hpp"

namespace specconv::infer {
namespace {

void list_steps(Builder& builder, sc_graph_plan& plan) {
  auto** const steps = builder.make<const Node*>(plan.graph.last().position);
  if (steps == nullptr) return;
  std::size_t count = 0;
  for (const Node& node : plan.graph) {
    if (has_work(node)) steps[count++] = &node;
    if (!builder.is_backward(node)) plan.forward_steps = count;
  }
  plan.steps = {steps, count};
}

}  // namespace

sc_status read_options(const sc_graph_options* given, sc_graph_options& options,
                       sc_machine& machine, sc_error* error) {
  options = SC_GRAPH_OPTIONS_INIT;
  if (given != nullptr) SPECCONV_TRY(read_sized(given, "options", options, error));
  const auto algorithm = static_cast<sc_algorithm>(options.algorithm);
  if (algorithm != options.algorithm || sc_algorithm_name(algorithm) == nullptr) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown algorithm " << options.algorithm;
  }
  if (options.dtype != SC_FLOAT32 && options.dtype != SC_FLOAT64) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown type " << options.dtype;
  }
  if (options.precision < SC_PRECISION_FULL || options.precision > SC_PRECISION_BFLOAT16) {
    return Failure(error, SC_INVALID_ARGUMENT) << "unknown precision " << options.precision;
  }
  if (options.precision != SC_PRECISION_FULL && options.dtype != SC_FLOAT32) {
    return Failure(error, SC_INVALID_ARGUMENT) << "bfloat16 is for graphs of float32";
  }
  SPECCONV_TRY(read_machine(options.machine, machine, error));
  options.machine = &machine;
  return SC_OK;
}

sc_status try_graph(const sc_graph& graph, const sc_tensor* inputs, const sc_graph_options& options,
                    Heap& heap, sc_error* error) {
  Graph nodes;
  Builder builder(heap, nodes,
                  {.machine = *options.machine, .dtype = static_cast<sc_dtype>(options.dtype)},
                  error);
  read_graph(builder, graph, inputs);
  return builder.status();
}

sc_status make_plan(const sc_graph& graph, const sc_tensor* inputs, const sc_graph_options& options,
                    const std::uint8_t* wants_gradient, Heap& heap, WeightStore& store,
                    sc_graph_plan*& plan, sc_error* error) {
  auto* const made = heap.make<sc_graph_plan>();
  if (made == nullptr) return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for a plan";
  made->machine = *options.machine;
  made->dtype = static_cast<sc_dtype>(options.dtype);
  const Target target{.machine = made->machine,
                      .dtype = made->dtype,
                      .algorithm = static_cast<sc_algorithm>(options.algorithm),
                      .training = wants_gradient != nullptr,
                      .allows_bfloat16 = options.precision != SC_PRECISION_FULL &&
                                         kernels::narrow_kernels_for(made->machine) != nullptr,
                      .store = &store};
  Builder builder(heap, made->graph, target, error);
  read_graph(builder, graph, inputs);
  if (builder.ok()) fuse_layers(builder);
  if (builder.ok() && target.training) add_backward_pass(builder, wants_gradient);
  if (builder.ok()) fuse_passes(builder);
  if (builder.ok() && target.allows_bfloat16 && options.precision == SC_PRECISION_BFLOAT16)
    narrow_activations(builder);
  if (builder.ok()) lay_out(made->graph);
  if (builder.ok()) write_gradients_in_place(made->graph);
  if (builder.ok() && target.training) form_stretches(builder, made->machine);
  if (builder.ok()) list_steps(builder, *made);
  SPECCONV_TRY(builder.status());
  store.start_plan(heap);
  SPECCONV_TRY(graph::plan(made->graph, target, made->footprint, error));
  if (made->footprint.arena_bytes + made->footprint.scratch_bytes > PTRDIFF_MAX / 2) {
    return Failure(error, SC_TOO_LARGE) << "the graph needs more memory than can be addressed";
  }
  plan = made;
  return SC_OK;
}

}  // namespace specconv::infer

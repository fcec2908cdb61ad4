// The functions of specconv/graph.h, and the one of parts.h that plans a graph.
#include "base/checks.hpp"
#include "base/machine.hpp"
#include "base/sized_struct.hpp"
#include "engine/plan.hpp"

using namespace specconv;
using namespace specconv::graph;

namespace {

sc_status check_index(std::int64_t index, std::size_t count, sc_error* error) {
  if (index >= 0 && static_cast<std::uint64_t>(index) < count) return SC_OK;
  return Failure(error, SC_INVALID_ARGUMENT) << "index is " << index << " but there are " << count;
}

sc_tensor describe(const Value& value) {
  sc_tensor tensor = SC_TENSOR_INIT;
  tensor.name = value.producer->label.name;
  tensor.type = value.type;
  tensor.rank = value.shape.rank;
  for (int axis = 0; axis < value.shape.rank; ++axis) tensor.shape[axis] = value.shape[axis];
  return tensor;
}

sc_status plan_graph(const engine::Edition& edition, const sc_graph* given, const sc_tensor* inputs,
                     const sc_graph_options* given_options, sc_allocate allocate, void* state,
                     sc_graph_plan** plan, sc_error* error) {
  SPECCONV_TRY(check_not_null(plan, "plan", error));
  *plan = nullptr;
  SPECCONV_TRY(check_not_null(reinterpret_cast<void*>(allocate), "allocate", error));
  sc_graph graph;
  SPECCONV_TRY(onnx::read_description(given, graph, error));
  sc_graph_options options;
  sc_machine machine = SC_MACHINE_INIT;
  SPECCONV_TRY(engine::read_options(given_options, options, machine, error));
  Heap heap(allocate, state);
  WeightStore store(heap, options.prepared_cap_bytes);
  return engine::make_plan({edition, graph, options, &store}, inputs, heap, *plan, error);
}

}  // namespace

size_t sc_element_bytes(sc_element_type type) { return static_cast<size_t>(element_bytes(type)); }

sc_status sc_graph_plan_init(const sc_graph* graph, const sc_tensor* inputs,
                             const sc_graph_options* options, sc_allocate allocate, void* heap,
                             sc_graph_plan** plan, sc_error* error) {
  return plan_graph(engine::whole_edition(), graph, inputs, options, allocate, heap, plan, error);
}

sc_status sc_graph_plan_init_from(const sc_part* const* parts, const sc_graph* graph,
                                  const sc_tensor* inputs, const sc_graph_options* options,
                                  sc_allocate allocate, void* heap, sc_graph_plan** plan,
                                  sc_error* error) {
  return plan_graph(engine::edition_of(parts), graph, inputs, options, allocate, heap, plan, error);
}

size_t sc_graph_workspace_bytes(const sc_graph_plan* plan) {
  if (plan == nullptr) return 0;
  return static_cast<size_t>(plan->footprint.arena_bytes + plan->footprint.scratch_bytes +
                             kCacheLineBytes);
}

sc_status sc_graph_prepare(sc_graph_plan* plan, const sc_context* context, sc_error* error) {
  SPECCONV_TRY(check_not_null(plan, "plan", error));
  sc_context lent = SC_CONTEXT_INIT;
  SPECCONV_TRY(read_context(context, sc_graph_workspace_bytes(plan), lent, error));
  engine::take_arena(*plan, lent);
  lent.phase_times = nullptr;
  prepare(*plan, {}, lent);
  plan->is_prepared = true;
  return SC_OK;
}

sc_status sc_graph_run(const sc_graph_plan* plan, const void* const* inputs, void* const* outputs,
                       const sc_context* context, sc_error* error) {
  SPECCONV_TRY(check_not_null(plan, "plan", error));
  if (!plan->is_prepared) return Failure(error, SC_INVALID_ARGUMENT) << "the plan is not prepared";
  SPECCONV_TRY(engine::check_arrays(*plan, inputs, outputs, error));
  sc_context lent = SC_CONTEXT_INIT;
  SPECCONV_TRY(read_context(context, sc_graph_workspace_bytes(plan), lent, error));
  const Arrays arrays{inputs, outputs, engine::take_arena(*plan, lent)};
  return engine::run_steps(*plan, {0, std::ssize(plan->steps)}, arrays, lent, error);
}

sc_status sc_graph_describe_output(const sc_graph_plan* plan, int64_t index, sc_tensor* output,
                                   sc_error* error) {
  SPECCONV_TRY(check_not_null(plan, "plan", error));
  SPECCONV_TRY(check_index(index, plan->graph.outputs().size(), error));
  return write_sized(describe(*plan->graph.outputs()[index].value), "output", output, error);
}

int64_t sc_graph_step_count(const sc_graph_plan* plan) {
  return plan != nullptr ? static_cast<int64_t>(plan->steps.size()) : 0;
}

sc_status sc_graph_describe_step(const sc_graph_plan* plan, int64_t index, sc_graph_step* step,
                                 sc_error* error) {
  SPECCONV_TRY(check_not_null(plan, "plan", error));
  SPECCONV_TRY(check_index(index, plan->steps.size(), error));
  const Node& node = *plan->steps[index];
  Value whole = node.output();
  if (node.is_split()) whole.shape = *node.whole_shape;
  const sc_tensor tensor = describe(whole);
  sc_graph_step result = SC_GRAPH_STEP_INIT;
  result.name = tensor.name;
  result.work = node.label.work;
  result.rank = tensor.rank;
  __builtin_memcpy(result.shape, tensor.shape, sizeof result.shape);
  if (node.op->method != nullptr) {
    const Method method = node.op->method(node, plan->target, SC_PASS_ALL);
    result.algorithm = method.algorithm;
    result.prepared_bytes = method.stored_bytes;
  }
  return write_sized(result, "step", step, error);
}

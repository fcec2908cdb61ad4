// The functions of specconv/graph.h.
#include "base/machine.hpp"
#include "base/sized_struct.hpp"
#include "infer/plan.hpp"
#include "infer/reader.hpp"
#include "ops/strided/operators.hpp"

using namespace specconv;
using namespace specconv::graph;

namespace {

sc_status require(bool is_given, const char* name, sc_error* error) {
  if (is_given) return SC_OK;
  return Failure(error, SC_INVALID_ARGUMENT) << name << " is null";
}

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

}  // namespace

size_t sc_element_bytes(sc_element_type type) { return static_cast<size_t>(element_bytes(type)); }

sc_status sc_graph_plan_init(const sc_graph* graph, const sc_tensor* inputs,
                             const sc_graph_options* options, sc_allocate allocate, void* heap,
                             sc_graph_plan** plan, sc_error* error) {
  SPECCONV_TRY(require(plan != nullptr, "plan", error));
  *plan = nullptr;
  SPECCONV_TRY(require(allocate != nullptr, "allocate", error));
  sc_graph description;
  SPECCONV_TRY(infer::read_description(graph, description, error));
  sc_graph_options chosen;
  sc_machine machine = SC_MACHINE_INIT;
  SPECCONV_TRY(infer::read_options(options, chosen, machine, error));
  Heap memory(allocate, heap);
  WeightStore store(memory, chosen.prepared_cap_bytes);
  return infer::make_plan(description, inputs, chosen, nullptr, memory, store, *plan, error);
}

size_t sc_graph_workspace_bytes(const sc_graph_plan* plan) {
  if (plan == nullptr) return 0;
  return static_cast<size_t>(plan->footprint.arena_bytes + plan->footprint.scratch_bytes +
                             kCacheLineBytes);
}

sc_status sc_graph_prepare(sc_graph_plan* plan, const sc_context* context, sc_error* error) {
  SPECCONV_TRY(require(plan != nullptr, "plan", error));
  sc_context lent = SC_CONTEXT_INIT;
  SPECCONV_TRY(read_context(context, sc_graph_workspace_bytes(plan), lent, error));
  infer::take_arena(*plan, lent);
  infer::prepare_steps(*plan, lent);
  return SC_OK;
}

sc_status sc_graph_run(const sc_graph_plan* plan, const void* const* inputs, void* const* outputs,
                       const sc_context* context, sc_error* error) {
  SPECCONV_TRY(require(plan != nullptr, "plan", error));
  if (!plan->is_prepared) return Failure(error, SC_INVALID_ARGUMENT) << "the plan is not prepared";
  SPECCONV_TRY(infer::check_arrays(*plan, inputs, outputs, error));
  sc_context lent = SC_CONTEXT_INIT;
  SPECCONV_TRY(read_context(context, sc_graph_workspace_bytes(plan), lent, error));
  const infer::Arrays arrays{inputs, outputs, infer::take_arena(*plan, lent)};
  return infer::run_steps(*plan, {0, std::ssize(plan->steps)}, arrays, lent, error);
}

sc_status sc_graph_describe_output(const sc_graph_plan* plan, int64_t index, sc_tensor* output,
                                   sc_error* error) {
  SPECCONV_TRY(require(plan != nullptr, "plan", error));
  SPECCONV_TRY(check_index(index, plan->graph.outputs().size(), error));
  return write_sized(describe(*plan->graph.outputs()[index].value), "output", output, error);
}

int64_t sc_graph_step_count(const sc_graph_plan* plan) {
  return plan != nullptr ? static_cast<int64_t>(plan->steps.size()) : 0;
}

sc_status sc_graph_describe_step(const sc_graph_plan* plan, int64_t index, sc_graph_step* step,
                                 sc_error* error) {
  SPECCONV_TRY(require(plan != nullptr, "plan", error));
  SPECCONV_TRY(check_index(index, plan->steps.size(), error));
  const Node& node = *plan->steps[index];
  sc_tensor tensor = describe(node.output());
  if (node.output().place.is_of_one_turn) tensor.shape[0] *= node.turns();
  sc_graph_step result = SC_GRAPH_STEP_INIT;
  result.name = tensor.name;
  result.work = node.label.work;
  result.rank = tensor.rank;
  __builtin_memcpy(result.shape, tensor.shape, sizeof result.shape);
  if (node.op->algorithm != nullptr) result.algorithm = node.op->algorithm(node, SC_PASS_FORWARD);
  if (node.op == &ops::strided::kConv)
    result.prepared_bytes = ops::strided::prepared_bytes_of(node);
  return write_sized(result, "step", step, error);
}

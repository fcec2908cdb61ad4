#include "engine/plan.hpp"

#include <utility>

#include "base/checks.hpp"
#include "base/machine.hpp"
#include "ops/onnx/arrays.hpp"

namespace specconv::engine {
namespace {

using namespace ops;

// One that comes with data is fixed at those values.
Value& read_input(Builder& builder, const sc_tensor& given, int index) {
  const Shape shape = onnx::shape_of(builder, given);
  if (given.data == nullptr) return builder.add_input(given.type, shape, index);
  sc_tensor copy = given;
  const std::int64_t bytes = shape.elements() * element_bytes(given.type);
  auto* const data = builder.take<std::byte>(bytes);
  if (data != nullptr)
    copy.data = __builtin_memcpy(data, given.data, static_cast<std::size_t>(bytes));
  Value& fixed = onnx::borrow(builder, copy);
  fixed.place.is_borrowed = false;
  return fixed;
}

void read_graph(Builder& builder, const Source& source, const sc_tensor* inputs) {
  const sc_graph& graph = source.graph;
  onnx::Reader reader(builder, graph, source.edition.vocabulary, source.constants);
  auto outputs = static_cast<int>(graph.output_count);
  for (int i = 0; i < graph.input_count && builder.ok(); ++i) {
    const sc_tensor declared = reader.declared_input(i);
    Value& input = read_input(builder, onnx::element_of(builder, inputs, i, "inputs"), i);
    reader.give_input(declared, input);
    if (!builder.is_training() || source.wants_gradient[i] == 0) continue;
    (input.is_constant() ? builder.add_input(builder.real_type(), input.shape, i) : input)
        .gradient_array = outputs++;
  }
  reader.read_nodes();
  for (int i = 0; i < graph.output_count && builder.ok(); ++i)
    builder.add_output(reader.output(i), i).gradient_array =
        static_cast<int>(graph.input_count) + i;
  builder.set_label({});
}

}  // namespace

sc_status read_options(const sc_graph_options* given, sc_graph_options& options,
                       sc_machine& machine, sc_error* error) {
  options = SC_GRAPH_OPTIONS_INIT;
  if (given != nullptr) SPECCONV_TRY(read_sized(given, "options", options, error));
  SPECCONV_TRY(check_algorithm(options.algorithm, error));
  SPECCONV_TRY(check_known(options.dtype == SC_FLOAT32 || options.dtype == SC_FLOAT64, "type",
                           options.dtype, error));
  SPECCONV_TRY(
      check_known(options.precision >= SC_PRECISION_FULL && options.precision <= SC_PRECISION_INT16,
                  "precision", options.precision, error));
  if (options.precision != SC_PRECISION_FULL && options.dtype != SC_FLOAT32) {
    return Failure(error, SC_INVALID_ARGUMENT) << "only graphs of float32 can round";
  }
  SPECCONV_TRY(check_known((options.flags & ~std::uint64_t{SC_GRAPH_OBLIVIOUS}) == 0, "flags",
                           options.flags, error));
  SPECCONV_TRY(read_machine(options.machine, machine, error));
  options.machine = &machine;
  return SC_OK;
}

sc_status make_target(const Source& source, Heap& heap, Target& target, sc_error* error) {
  const sc_graph_options& options = source.options;
  target = {.machine = *options.machine,
            .type = element_type_of(static_cast<sc_dtype>(options.dtype)),
            .precision = options.precision,
            .algorithm = static_cast<sc_algorithm>(options.algorithm),
            .training = source.wants_gradient != nullptr,
            .oblivious = (options.flags & SC_GRAPH_OBLIVIOUS) != 0,
            .may_form_bands = true,
            .store = source.store};
  return source.edition.equip(source.edition.parts, heap, target, error);
}

sc_status fold_constants(const Source& source, Heap& heap, onnx::Constants& constants,
                         sc_error* error) {
  Target target;
  SPECCONV_TRY(make_target(source, heap, target, error));
  target.training = false;
  Graph graph;
  Builder builder(heap, graph, target, error);
  constants = onnx::Reader(builder, source.graph, source.edition.vocabulary).fold_constants();
  return builder.status();
}

sc_status make_plan(const Source& source, const sc_tensor* inputs, Heap& heap, sc_graph_plan*& plan,
                    sc_error* error) {
  auto* const made = heap.make<sc_graph_plan>();
  if (made == nullptr) return out_of_plan_memory(error);
  SPECCONV_TRY(make_target(source, heap, made->target, error));
  Builder builder(heap, made->graph, made->target, error);
  read_graph(builder, source, inputs);
  if (source.store != nullptr) source.store->start_plan(heap);
  SPECCONV_TRY(finish_plan(source.edition, builder, heap, *made, false, error));
  for (int number = 0; Node * step : made->steps) step->label.number = number++;
  plan = made;
  return SC_OK;
}

sc_status check_arrays(const sc_graph_plan& plan, const void* const* inputs, void* const* outputs,
                       sc_error* error) {
  for (const Value* input = plan.graph.first_input(); input != nullptr; input = input->next_end) {
    if (input->readers == nullptr || input->shape.elements() == 0) continue;
    if (inputs == nullptr || inputs[input->place.input] == nullptr)
      return Failure(error, SC_INVALID_ARGUMENT) << "an input is null";
  }
  for (const Use& use : plan.graph.outputs()) {
    if (outputs == nullptr ||
        (use.value->shape.elements() > 0 && outputs[use.value->place.output] == nullptr)) {
      return Failure(error, SC_INVALID_ARGUMENT) << "an output is null";
    }
  }
  return SC_OK;
}

std::byte* take_arena(const sc_graph_plan& plan, sc_context& context) {
  std::byte* const arena = align_to_line(context.workspace);
  context.workspace = arena + plan.footprint.arena_bytes;
  context.workspace_bytes = static_cast<std::size_t>(plan.footprint.scratch_bytes);
  return arena;
}

sc_status run_steps(const sc_graph_plan& plan, Range steps, Arrays arrays, sc_context context,
                    sc_error* error) {
  // Or a convolution would add its phases to the steps' times.
  const Stopwatch stopwatch{std::exchange(context.clock, nullptr),
                            std::exchange(context.phase_times, nullptr)};
  Fault fault{error};
  arrays.fault = &fault;
  if (run(plan, steps, arrays, context, stopwatch) || fault.status != SC_OK) return fault.status;
  return Failure(error, SC_STOPPED) << "stopped on request";
}

}  // namespace specconv::engine

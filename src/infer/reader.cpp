#include "infer/reader.hpp"

#include "base/text.hpp"
#include "infer/arrays.hpp"
#include "infer/lowering/lowering.hpp"
#include "infer/names.hpp"

namespace specconv::infer {
namespace {

constexpr std::int64_t kOldestOpset = 7, kNewestOpset = 29;

sc_status check_count(const char* what, const void* array, std::int64_t count, std::int64_t most,
                      sc_error* error) {
  if (count > most) {
    return Failure(error, SC_TOO_LARGE)
           << "the graph has " << count << " " << what << ", over the limit of " << most;
  }
  if (count == 0 || (count > 0 && array != nullptr)) return SC_OK;
  return Failure(error, SC_INVALID_ARGUMENT) << "the graph's " << what << " are missing";
}

void check_input(Builder& builder, const sc_tensor& declared, const sc_tensor& given,
                 const Shape& shape) {
  if (given.type != declared.type) {
    builder.refuse(SC_INVALID_ARGUMENT)
        << "is " << type_name(given.type) << " but must be " << type_name(declared.type);
  }
  if (declared.rank < 0) return;
  bool fits = declared.rank == shape.rank;
  for (int axis = 0; fits && axis < shape.rank; ++axis) {
    fits = declared.shape[axis] < 0 || declared.shape[axis] == shape[axis];
  }
  if (fits) return;
  Refusal refusal = builder.refuse(SC_INVALID_SHAPE) << "is " << shape << " but must be ";
  if (declared.rank == 0) refusal << Shape{};
  for (int axis = 0; axis < lesser<int>(declared.rank, kMaxRank); ++axis) {
    if (axis > 0) refusal << "x";
    declared.shape[axis] < 0 ? refusal << "?" : refusal << declared.shape[axis];
  }
}

Value& read_input(Builder& builder, const sc_tensor& declared, const sc_tensor& given, int index) {
  const Shape shape = shape_of(builder, given);
  check_input(builder, declared, given, shape);
  Value& value = builder.graph().inputs()[index];
  value.shape = shape;
  value.place.strides = dense_strides(shape);
  if (given.data == nullptr && given.type == builder.real_type()) return value;
  const Numbers numbers(borrow(builder, given));
  return builder.tabulate(given.type, shape, [&](std::int64_t i) { return numbers.at(i); });
}

void read_node(Builder& builder, Names& names, const sc_node& node, std::int64_t opset) {
  const char* const name = is_empty(node.name) ? node.outputs[0] : node.name;
  builder.set_label({name != nullptr ? name : "", -1, is_empty(node.op) ? "A node" : node.op});
  const Lowering* const lowering = is_empty(node.op) ? nullptr : find_lowering(node.op);
  if (lowering == nullptr) {
    builder.refuse(SC_UNSUPPORTED) << "is not a supported operator";
    return;
  }
  if (node.input_count < lowering->least_inputs || node.input_count > lowering->most_inputs ||
      (node.input_count > 0 && node.inputs == nullptr)) {
    builder.refuse(SC_INVALID_ARGUMENT) << "cannot take " << node.input_count << " inputs";
  }
  if (node.attribute_count < 0 || node.attribute_count > Call::kMostAttributes) {
    builder.refuse(SC_INVALID_ARGUMENT) << "cannot take " << node.attribute_count << " attributes";
  }
  auto** const inputs = builder.make<Value*>(node.input_count);
  auto** const outputs = builder.make<Value*>(node.output_count);
  for (std::int64_t i = 0; i < node.input_count && builder.ok(); ++i) {
    inputs[i] = is_empty(node.inputs[i]) ? nullptr : &names.read(node.inputs[i]);
    const bool is_needed = i < lowering->least_inputs || lowering->most_inputs == kAnyCount;
    if (inputs[i] == nullptr && is_needed)
      builder.refuse(SC_INVALID_ARGUMENT) << "lacks input " << i;
  }
  if (!builder.ok()) return;
  for (std::int64_t i = 0; i < node.output_count; ++i) outputs[i] = nullptr;
  Call call(builder, node, opset, {inputs, static_cast<std::size_t>(node.input_count)},
            {outputs, static_cast<std::size_t>(node.output_count)});
  outputs[0] = &lowering->lower(call);
  call.refuse_unread_attributes();
  for (std::int64_t i = 0; i < node.output_count; ++i) names.write(node.outputs[i], outputs[i]);
}

}  // namespace

sc_status read_description(const sc_graph* given, sc_graph& graph, sc_error* error) {
  graph = SC_GRAPH_INIT;
  SPECCONV_TRY(read_sized(given, "graph", graph, error));
  constexpr std::int64_t kMost = SC_MAX_GRAPH_TENSORS;
  SPECCONV_TRY(check_count("inputs", graph.inputs, graph.input_count, kMost, error));
  SPECCONV_TRY(check_count("constants", graph.constants, graph.constant_count, kMost, error));
  SPECCONV_TRY(check_count("outputs", graph.outputs, graph.output_count, kMost, error));
  SPECCONV_TRY(check_count("nodes", graph.nodes, graph.node_count, SC_MAX_GRAPH_NODES, error));
  if (graph.output_count == 0)
    return Failure(error, SC_INVALID_ARGUMENT) << "the graph has no outputs";
  if (graph.opset >= kOldestOpset && graph.opset <= kNewestOpset) return SC_OK;
  if (graph.opset == 0) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "the graph names no opset, so its operators have no sure meaning; if its file is cut "
              "short, export or fetch that again";
  }
  return Failure(error, SC_UNSUPPORTED)
         << "the graph's opset is " << graph.opset << "; export or convert it to one from "
         << kOldestOpset << " to " << kNewestOpset;
}

void read_graph(Builder& builder, const sc_graph& graph, const sc_tensor* inputs) {
  Names names(builder, graph);
  const auto input_count = static_cast<std::size_t>(graph.input_count);
  const auto output_count = static_cast<std::size_t>(graph.output_count);
  const std::size_t slots = input_count + (builder.is_training() ? output_count : 0);
  if (Pool* pool = builder.reserve(Graph::room_for_ends(slots, 0))) {
    builder.graph().start(*pool, slots);
    for (Value& value : builder.graph().inputs()) {
      value.layout = Layout::kStrided;
      value.type = builder.real_type();
      value.place = {.owner = &value,
                     .input = static_cast<int>(&value - builder.graph().inputs().data())};
    }
  }
  for (int i = 0; i < graph.input_count && builder.ok(); ++i) {
    const sc_tensor declared = element_of(builder, graph.inputs, i, "an input");
    const sc_tensor given = element_of(builder, inputs, i, "inputs");
    builder.set_tensor("input", declared.name);
    names.write(declared.name, &read_input(builder, declared, given, i));
  }
  for (std::int64_t i = 0; i < graph.constant_count && builder.ok(); ++i) {
    const sc_tensor constant = element_of(builder, graph.constants, i, "a constant");
    builder.set_tensor("constant", constant.name);
    names.write(constant.name, &borrow(builder, constant));
  }
  for (std::int64_t i = 0; i < graph.node_count && builder.ok(); ++i) {
    read_node(builder, names, element_of(builder, graph.nodes, i, "a node"), graph.opset);
  }
  auto** const outputs = builder.make<Value*>(graph.output_count);
  for (int i = 0; i < graph.output_count && builder.ok(); ++i) {
    const char* const name = graph.outputs[i] != nullptr ? graph.outputs[i] : "";
    builder.set_label({name, -1, "Output"});
    outputs[i] = &builder.write_output(names.read(name), i);
  }
  builder.set_label({});
  if (Pool* pool = builder.reserve(Graph::room_for_ends(0, output_count))) {
    builder.graph().finish(*pool, {outputs, output_count});
  }
}

}  // namespace specconv::infer

#include "ops/onnx/reader.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ops/onnx/arrays.hpp"
#include "ops/onnx/flat_form.hpp"
#include "ops/typed.hpp"

namespace specconv::onnx {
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

// Plans share the prepared forms of the graph's constants. A part of one may be another at each
// size of input, so its forms must end with the plan.
Value& set_apart(Builder& builder, Value& value) {
  const Value* const owner = value.place.owner;
  if (!value.is_constant() || !owner->place.is_borrowed ||
      value.shape.elements() == owner->shape.elements())
    return value;
  Value& part = builder.adopt(value);
  part.place.is_borrowed = false;
  return part;
}

bool is(const sc_node& node, const char* op) { return node.op != nullptr && same(node.op, op); }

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

Reader::Reader(Builder& builder, const sc_graph& graph, const Vocabulary& vocabulary,
               const Constants* constants)
    : builder_(builder),
      graph_(graph),
      vocabulary_(vocabulary),
      names_(constants != nullptr ? Names(builder, constants->names) : Names(builder, graph)),
      is_folded_(constants != nullptr ? constants->is_folded : nullptr) {
  if (constants != nullptr) builder.allow_for(constants->given_bytes);
  for (std::int64_t i = 0; constants == nullptr && i < graph.constant_count && builder.ok(); ++i) {
    const sc_tensor constant = element_of(builder, graph.constants, i, "a constant");
    builder.set_tensor("constant", constant.name);
    Value& value = borrow(builder, constant);
    given_bytes_ += value.bytes();
    write_given(constant.name, value);
  }
}

void Reader::write_given(const char* name, Value& value) {
  if (!is_half(value.type)) return names_.write(name, &value);
  builder_.set_name(name, "Cast");
  names_.write(name, &cast(builder_, value, builder_.real_type()), value.type);
}

// Windows are never folded, so what they give is left for the plans. So is any node that fails
// after the first If, since no plan need take its branch.
Constants Reader::fold_constants() {
  bool has_branched = false;
  auto* const is_folded = builder_.make<bool>(graph_.node_count);
  names_.index_mentions(builder_, graph_);
  for (std::int64_t i = 0; i < graph_.node_count && builder_.ok(); ++i) {
    const sc_node node = element_of(builder_, graph_.nodes, i, "a node");
    has_branched = has_branched || is(node, kIf);
    is_folded[i] = false;
    if (!reads_only_constants(node)) continue;
    const Node* const last = &builder_.graph().last();
    read_node(node);
    const bool is_left = &builder_.graph().last() != last || !builder_.ok();
    // A plan must still see those that open and close branches.
    is_folded[i] = !is_left && !is(node, kIf) && !is(node, kElse) && !is(node, kEndIf);
    if (has_branched) builder_.forgive();
    for (std::int64_t j = 0; is_left && j < node.output_count; ++j) {
      if (!is_empty(node.outputs[j])) *names_.find(node.outputs[j]) = {node.outputs[j]};
    }
  }
  return {names_, given_bytes_, is_folded};
}

bool Reader::reads_only_constants(const sc_node& node) const {
  bool all = node.input_count == 0 || (node.inputs != nullptr && node.input_count <= kAnyCount);
  for (std::int64_t i = 0; all && i < node.input_count; ++i) {
    if (is_empty(node.inputs[i])) continue;
    const Names::Entry* const entry = names_.find(node.inputs[i]);
    all = entry != nullptr && entry->value != nullptr;
  }
  return all;
}

sc_tensor Reader::declared_input(std::int64_t index) {
  const sc_tensor declared = element_of(builder_, graph_.inputs, index, "an input");
  builder_.set_tensor("input", declared.name);
  return declared;
}

void Reader::give_input(const sc_tensor& declared, Value& given) {
  const Shape& shape = given.shape;
  if (given.type != builder_.type_for(declared.type)) {
    builder_.refuse(SC_INVALID_ARGUMENT)
        << "is " << type_name(given.type) << " but must be " << type_name(declared.type);
  }
  bool fits = declared.rank < 0 || declared.rank == shape.rank;
  for (int axis = 0; fits && axis < declared.rank; ++axis) {
    fits = declared.shape[axis] < 0 || declared.shape[axis] == shape[axis];
  }
  if (fits) return write_given(declared.name, given);
  Refusal refusal = builder_.refuse(SC_INVALID_SHAPE) << "is " << shape << " but must be ";
  if (declared.rank == 0) refusal << Shape{};
  for (int axis = 0; axis < lesser<int>(declared.rank, kMaxRank); ++axis) {
    if (axis > 0) refusal << "x";
    declared.shape[axis] < 0 ? refusal << "?" : refusal << declared.shape[axis];
  }
}

void Reader::lower(const sc_node& node) {
  const char* const name = is_empty(node.name) ? node.outputs[0] : node.name;
  builder_.set_name(name != nullptr ? name : "", is_empty(node.op) ? "A node" : node.op);
  const Lowering* const lowering = is_empty(node.op) ? nullptr : vocabulary_.find(node.op);
  if (lowering == nullptr) {
    builder_.refuse(SC_UNSUPPORTED) << "is not a supported operator";
    return;
  }
  if (node.input_count < lowering->least_inputs || node.input_count > lowering->most_inputs ||
      (node.input_count > 0 && node.inputs == nullptr)) {
    builder_.refuse(SC_INVALID_ARGUMENT) << "cannot take " << node.input_count << " inputs";
  }
  if (node.attribute_count < 0 || node.attribute_count > Call::kMostAttributes) {
    builder_.refuse(SC_INVALID_ARGUMENT) << "cannot take " << node.attribute_count << " attributes";
  }
  auto** const inputs = builder_.make<Value*>(node.input_count);
  auto** const outputs = builder_.make<Value*>(node.output_count);
  sc_element_type halves[2] = {};
  for (std::int64_t i = 0; i < node.input_count && builder_.ok(); ++i) {
    const auto entry =
        is_empty(node.inputs[i]) ? Names::Entry{} : names_.read(builder_, node.inputs[i]);
    inputs[i] = entry.value;
    if (i < 2) halves[i] = entry.half;
    const bool is_needed = i < lowering->least_inputs || lowering->most_inputs == kAnyCount;
    if (inputs[i] == nullptr && is_needed)
      builder_.refuse(SC_INVALID_ARGUMENT) << "lacks input " << i;
  }
  if (!builder_.ok()) return;
  for (std::int64_t i = 0; i < node.output_count; ++i) outputs[i] = nullptr;
  Call call(builder_, node, graph_.opset, {inputs, static_cast<std::size_t>(node.input_count)},
            {outputs, static_cast<std::size_t>(node.output_count)});
  std::ranges::copy(halves, call.input_halves);
  // Results take the type of the first real input, which only a condition comes before.
  call.output_half = node.input_count > 0 && is_real(inputs[0]->type) ? halves[0] : halves[1];
  call.opset = call.integer(kOwnOpset, graph_.opset);
  if (call.opset < kOldestOpset || call.opset > kNewestOpset) {
    call.unsupported() << "with opset " << call.opset << " is not supported";
    return;
  }
  outputs[0] = &lowering->lower(call);
  call.refuse_unread_attributes();
  for (std::int64_t i = 0; i < node.output_count; ++i) {
    if (outputs[i] != nullptr) outputs[i] = &set_apart(builder_, *outputs[i]);
    const bool stands_in = outputs[i] != nullptr && is_real(outputs[i]->type);
    names_.write(node.outputs[i], outputs[i], stands_in ? call.output_half : 0);
  }
}

bool Reader::is_taken(const char* name) {
  double flag = 0;
  if (!is_uniform(*names_.read(builder_, name != nullptr ? name : "").value, flag))
    builder_.refuse(SC_INVALID_ARGUMENT) << "comes before a branch that has no If";
  return flag != 0;
}

void Reader::read_node(const sc_node& node) {
  if (!is_empty(node.outputs[0]) && names_.find(node.outputs[0])->is_written) return;  // folded
  if (!is(node, kEndIf) || node.input_count != 3 || node.inputs == nullptr) return lower(node);
  sc_node chosen = node;
  chosen.inputs += is_taken(node.inputs[0]) ? 2 : 1;
  chosen.input_count = 1;
  lower(chosen);
}

void Reader::read_nodes() {
  const char* awaited = nullptr;  // by the node that ends a branch that is not taken
  for (std::int64_t i = 0; i < graph_.node_count && builder_.ok(); ++i) {
    if (is_folded_ != nullptr && is_folded_[i]) continue;
    names_.turn_to(i);
    const sc_node node = element_of(builder_, graph_.nodes, i, "a node");
    const char* const first = node.input_count > 0 && node.inputs != nullptr ? node.inputs[0] : "";
    if (awaited != nullptr && (is_empty(first) || !same(first, awaited))) continue;
    read_node(node);
    const bool skips = (is(node, kIf) || is(node, kElse)) && !is_taken(node.outputs[0]);
    awaited = skips ? node.outputs[0] : nullptr;
  }
}

Value& Reader::output(std::int64_t index) {
  const char* const name = graph_.outputs[index] != nullptr ? graph_.outputs[index] : "";
  builder_.set_name(name, "Output");
  const Names::Entry entry = names_.read(builder_, name);
  return entry.half != 0 ? cast(builder_, *entry.value, entry.half) : *entry.value;
}

}  // namespace specconv::onnx

#include "io/models/graph_draft.hpp"

#include <specconv/net.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "base/element.hpp"
#include "io/error.hpp"
#include "io/text.hpp"
#include "ops/onnx/flat_form.hpp"

namespace specconv::io {
namespace {

using host::OwnedGraph;
using onnx::kElse, onnx::kEndIf, onnx::kIf;

OwnedGraph::Attribute copy_of(const sc_attribute& given) {
  if (given.tensor != nullptr) return {given.name, *given.tensor};
  if (given.text != nullptr) return {given.name, std::string(given.text)};
  if (given.reals != nullptr)
    return {given.name, std::vector(given.reals, given.reals + given.count)};
  return {given.name, Sizes(given.ints, given.ints + given.count)};
}

}  // namespace

std::int64_t element_count(const sc_tensor& tensor) {
  const Sizes sizes = shape_of(tensor);
  // Unsigned, since a file may say anything of a constant that no plan has read yet.
  return static_cast<std::int64_t>(
      std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{1}, std::multiplies()));
}

std::string_view bytes_of(const sc_tensor& constant) {
  if (sc_element_bytes(constant.type) == 0) {
    throw DataError("tensor \"{}\" has ONNX's element type {}, which specconv lacks", constant.name,
                    constant.type);
  }
  return {static_cast<const char*>(constant.data),
          element_count(constant) * sc_element_bytes(constant.type)};
}

std::vector<float> only_output(host::Model& model, sc_tensor input, const float* values) {
  input.data = values;
  const auto plan = model.plan_for(&input);
  if (plan->output(0).type != SC_ELEMENT_FLOAT32) return {};
  std::vector<float> result(element_count(plan->output(0)));
  void* const output = result.data();
  model.run(*plan, &input, &output);
  return result;
}

sc_tensor converted(const sc_tensor& tensor, sc_element_type type, OwnedGraph& storage) {
  OwnedGraph cast;
  cast.set_opset(13);
  cast.add_input(cast.make_tensor("x", tensor.type, std::nullopt));
  cast.add_node("Cast", "", {"x"}, {"y"}, {{"to", Sizes{type}}});
  cast.add_output("y");
  host::Model model(std::move(cast), nullptr);
  const auto plan = model.plan_for(&tensor);
  void* const data =
      storage.keep(std::vector<std::byte>(element_count(tensor) * sc_element_bytes(type))).data();
  model.run(*plan, &tensor, &data);
  return storage.make_tensor(tensor.name, type, shape_of(tensor), data);
}

std::int64_t GraphDraft::Node::integer(std::string_view attribute, std::int64_t otherwise,
                                       std::size_t index) const {
  for (const auto& [key, value] : attributes) {
    const auto* const ints = std::get_if<Sizes>(&value);
    if (key == attribute && ints != nullptr && index < ints->size()) return (*ints)[index];
  }
  return otherwise;
}

GraphDraft::GraphDraft(OwnedGraph graph) : storage(std::move(graph)), opset(storage.view().opset) {
  const sc_graph view = storage.view();
  const auto declare = [&](const std::string& name) {
    if (!names_.emplace(name, 1).second && !name.empty())
      throw DataError("it defines \"{}\" twice; export it again", name);
  };
  inputs.assign(view.inputs, view.inputs + view.input_count);
  outputs.assign(view.outputs, view.outputs + view.output_count);
  for (const sc_tensor& input : inputs) declare(input.name);
  for (const sc_tensor& constant : std::span(view.constants, view.constant_count)) {
    declare(constant.name);
    if (*constant.name != '\0') constants[constant.name] = constant;
  }
  for (const sc_node& given : std::span(view.nodes, view.node_count)) {
    Node& node = nodes.emplace_back(Node{given.op, given.name,
                                         Names(given.inputs, given.inputs + given.input_count),
                                         Names(given.outputs, given.outputs + given.output_count)});
    for (const sc_attribute& attribute : std::span(given.attributes, given.attribute_count))
      node.attributes.push_back(copy_of(attribute));
    for (const std::string& input : node.inputs) {
      if (!input.empty() && !names_.contains(input))
        throw DataError("it reads \"{}\" before anything writes it; export it again", input);
    }
    std::ranges::for_each(node.outputs, declare);
  }
  drop_unused();
}

void GraphDraft::drop_unused() {
  NameSet needed(outputs.begin(), outputs.end());
  const auto is_needed = [&](const Node& node) {
    return std::ranges::any_of(
        node.outputs, [&](const auto& name) { return !name.empty() && needed.contains(name); });
  };
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (is_needed(*node)) needed.insert(node->inputs.begin(), node->inputs.end());
  }
  std::erase_if(nodes, std::not_fn(is_needed));
  std::erase_if(constants, [&](const auto& entry) { return !needed.contains(entry.first); });
}

OwnedGraph GraphDraft::finish() const {
  OwnedGraph graph;
  GraphDraft& lean = graph.keep(*this);
  lean.drop_unused();
  graph.set_opset(opset);
  for (const sc_tensor& input : inputs) graph.add_input(input);
  for (auto& [name, constant] : lean.constants) {
    constant.name = name.c_str();
    graph.add_constant(constant);
  }
  for (const Node& node : std::exchange(lean.nodes, {}))
    graph.add_node(node.op, node.name, node.inputs, node.outputs, node.attributes);
  for (const std::string& output : outputs) graph.add_output(output);
  return graph;
}

std::string GraphDraft::new_name(const std::string& wanted) {
  std::string name = wanted;
  while (!names_.emplace(name, 1).second) name = fmt::format("{}_{}", wanted, ++names_[wanted]);
  return name;
}

std::string GraphDraft::add_integers(const Sizes& values) {
  std::string name = new_name("integers");
  constants[name] = storage.make_tensor(name, SC_ELEMENT_INT64, Sizes{std::ssize(values)},
                                        storage.keep(values).data());
  return name;
}

std::string GraphDraft::add_node(const char* op, Names operands,
                                 std::vector<OwnedGraph::Attribute> attributes) {
  std::string output = new_name(op);
  nodes.push_back({op, output, std::move(operands), {output}, std::move(attributes)});
  return output;
}

NameSet GraphDraft::varying() const {
  NameSet found;
  for (const sc_tensor& input : inputs) found.insert(input.name);
  for (const Node& node : nodes) {
    if (is_one_of(node.op, {"Shape", "Size"})) continue;
    for (const std::string& input : node.inputs) {
      if (!input.empty() && found.contains(input))
        found.insert(node.outputs.begin(), node.outputs.end());
      if (node.op == "CastLike") break;  // its second input gives only a type
    }
  }
  return found;
}

bool GraphDraft::widen() {
  bool had_one = false;
  const auto widen_tensor = [&](sc_tensor& tensor) {
    if (!is_half(tensor.type)) return;
    had_one = true;
    if (tensor.data != nullptr) tensor = converted(tensor, SC_ELEMENT_FLOAT32, storage);
    tensor.type = SC_ELEMENT_FLOAT32;
  };
  std::ranges::for_each(inputs, widen_tensor);
  for (auto& [name, constant] : constants) widen_tensor(constant);
  for (Node& node : nodes) {
    const bool narrows =
        node.op == "Cast" && is_half(static_cast<sc_element_type>(node.integer("to", 0)));
    had_one = had_one || narrows;
    for (auto& [key, value] : node.attributes) {
      if (auto* const tensor = std::get_if<sc_tensor>(&value)) widen_tensor(*tensor);
      if (narrows && key == "to") value = Sizes{SC_ELEMENT_FLOAT32};
    }
  }
  return had_one;
}

std::vector<bool> GraphDraft::in_branches() const {
  std::vector<bool> found;
  std::string_view awaited;  // the output that the outermost If's next node reads
  for (const Node& node : nodes) {
    if (!node.inputs.empty() && node.inputs[0] == awaited) awaited = {};
    found.push_back(!awaited.empty());
    if (awaited.empty() && is_one_of(node.op, {kIf, kElse})) awaited = node.outputs[0];
  }
  return found;
}

std::vector<sc_tensor> GraphDraft::compute(const Names& names, const sc_tensor* given) {
  GraphDraft part = *this;
  part.outputs = names;
  if (given == nullptr) part.inputs.clear();
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.prepared_cap_bytes = 0;
  if (!inputs.empty() && inputs[0].type == SC_ELEMENT_FLOAT64) options.dtype = SC_FLOAT64;
  host::Model model(part.finish(), &options);
  const auto plan = model.plan_for(given);
  std::vector<sc_tensor> results;
  std::vector<void*> arrays;
  std::int64_t total = 0;
  for (const std::string& name : names) {
    const sc_tensor result = plan->output(std::ssize(results));
    total += element_count(result);
    if (total > SC_MAX_WEIGHTS) throw DataError("it computes over {} constants", SC_MAX_WEIGHTS);
    const std::size_t bytes = element_count(result) * sc_element_bytes(result.type);
    arrays.push_back(storage.keep(std::vector<std::byte>(bytes)).data());
    results.push_back(storage.make_tensor(name, result.type, shape_of(result), arrays.back()));
  }
  model.run(*plan, given, arrays.data());
  return results;
}

void GraphDraft::fold_constants() {
  const std::vector<bool> is_in_branch = in_branches();
  std::vector<Node> kept;
  NameSet computed, read(outputs.begin(), outputs.end());
  const auto reads_bytes = [&](const Node& node) {
    if (!node.op.ends_with("DequantizeLinear") || node.inputs.empty()) return false;
    const auto given = constants.find(node.inputs[0]);
    return given == constants.end() ||
           (given->second.rank > 1 && element_bytes(given->second.type) == 1);
  };
  for (std::size_t i = 0; const Node& node : nodes) {
    // In a branch that is never taken, a node may be invalid.
    // Dequantised weights would take four times the room, and lose their integer form.
    const bool may_fold =
        is_in_branch[i++] ? node.op == "Constant" : node.op != kIf && !reads_bytes(node);
    if (may_fold && std::ranges::all_of(node.inputs, [&](const std::string& name) {
          return name.empty() || constants.contains(name) || computed.contains(name);
        })) {
      computed.insert(node.outputs.begin(), node.outputs.end());
    } else {
      read.insert(node.inputs.begin(), node.inputs.end());
      kept.push_back(node);
    }
  }
  computed.erase("");
  Names wanted;
  std::ranges::set_intersection(computed, read, std::back_inserter(wanted));
  if (!wanted.empty()) {
    for (const sc_tensor& result : compute(wanted, nullptr)) constants[result.name] = result;
  }
  nodes = std::move(kept);
  drop_unused();
}

// Each round settles the outermost Ifs.
void GraphDraft::take_branches(sc_tensor input) {
  while (std::ranges::find(nodes, kIf, &Node::op) != nodes.end()) {
    const std::vector<bool> is_in_branch = in_branches();
    const NameSet data = varying();
    Names conditions;
    for (std::size_t i = 0; const Node& node : nodes) {
      if (is_in_branch[i++] || node.op != kIf) continue;
      if (node.inputs.size() != 1 || data.contains(node.inputs[0]))
        throw DataError("its If \"{}\" depends on the data; run it with specconv.Model", node.name);
      conditions.push_back(node.inputs[0]);
    }
    const std::vector<std::byte> zeros(element_count(input) * sc_element_bytes(input.type));
    input.data = zeros.data();
    const std::vector<sc_tensor> values = compute(conditions, &input);
    auto value = values.begin();
    bool is_taken = false;  // the latest branch
    for (std::size_t i = 0; Node & node : std::exchange(nodes, {})) {
      if (is_in_branch[i++]) {
        if (is_taken) nodes.push_back(std::move(node));
      } else if (node.op == kIf) {
        is_taken = bytes_of(*value++).find_first_not_of('\0') != std::string_view::npos;
      } else if (node.op == kElse) {
        is_taken = !is_taken;
      } else if (node.op == kEndIf) {
        nodes.push_back({"Identity", node.name, {node.inputs[is_taken ? 2 : 1]}, node.outputs});
      } else {
        nodes.push_back(std::move(node));
      }
    }
    drop_unused();
  }
}

}  // namespace specconv::io

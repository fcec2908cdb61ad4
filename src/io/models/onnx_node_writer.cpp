#include "io/models/onnx_node_writer.hpp"

#include <fmt/format.h>

#include <sstream>

#include "base/text.hpp"
#include "io/models/onnx_numbers.hpp"
#include "io/text.hpp"
#include "ops/onnx/flat_form.hpp"

namespace specconv::io::onnx {
namespace {

using namespace specconv::onnx;
using protozero::pbf_writer;

constexpr const char* kOwnDomain = "specconv.local";
constexpr std::int64_t kFormatWithFunctions = 8;

void write_attribute(pbf_writer& node, const sc_attribute& given) {
  pbf_writer attribute(node, kAttribute);
  attribute.add_string(kAttributeName, given.name);
  // An sc_attribute does not tell a list of one from a single number, but ONNX does.
  const bool is_list =
      given.count != 1 ||
      is_one_of(given.name, {"activation_alpha", "activation_beta", "axes", "dilations", "ends",
                             "kernel_shape", "output_padding", "output_shape", "pads", "perm",
                             "scales", "split", "starts", "strides", "value_floats", "value_ints"});
  if (given.tensor != nullptr) {
    write_tensor(attribute, kTensor, *given.tensor);
    attribute.add_int32(kKind, kIsTensor);
  } else if (given.text != nullptr && same(given.name, "activations")) {
    std::istringstream texts(given.text);
    for (std::string text; std::getline(texts, text, ',');) attribute.add_string(kTexts, text);
    attribute.add_int32(kKind, kIsTexts);
  } else if (given.text != nullptr) {
    attribute.add_string(kText, given.text);
    attribute.add_int32(kKind, kIsText);
  } else if (given.reals != nullptr) {
    for (const double number : std::span(given.reals, given.count))
      attribute.add_float(is_list ? kFloats : kFloat, static_cast<float>(number));
    attribute.add_int32(kKind, is_list ? kIsFloats : kIsFloat);
  } else {
    for (const std::int64_t number : std::span(given.ints, given.count))
      attribute.add_int64(is_list ? kInts : kInt, number);
    attribute.add_int32(kKind, is_list ? kIsInts : kIsInt);
  }
}

void write_work(pbf_writer& message, const sc_node& node) {
  message.add_string(kOp, node.op);
  for (const sc_attribute& attribute : std::span(node.attributes, node.attribute_count)) {
    if (!same(attribute.name, kOwnOpset)) write_attribute(message, attribute);
  }
}

// 0 if the node has the graph's.
std::int64_t own_opset(const sc_node& node) {
  for (const sc_attribute& attribute : std::span(node.attributes, node.attribute_count)) {
    if (same(attribute.name, kOwnOpset) && attribute.ints != nullptr) return attribute.ints[0];
  }
  return 0;
}

std::string function_name(const sc_node& node, std::size_t number) {
  return fmt::format("{}{}", node.op, number);
}

// Takes the nodes from the front that do, or do not, begin by reading an If's or an Else's output.
NodeWriter::Nodes take_while(NodeWriter::Nodes& nodes, bool reads, const sc_node& marker) {
  const auto end = std::ranges::find_if(nodes, [&](const sc_node& node) {
    return (node.input_count > 0 && same(node.inputs[0], marker.outputs[0])) != reads;
  });
  const NodeWriter::Nodes taken(nodes.begin(), end);
  nodes = nodes.subspan(taken.size());
  return taken;
}

}  // namespace

void write_tensor(pbf_writer& parent, int field, const sc_tensor& constant) {
  pbf_writer tensor(parent, field);
  for (const std::int64_t size : shape_of(constant)) tensor.add_int64(kDims, size);
  tensor.add_int32(kDataType, constant.type);
  tensor.add_string(kTensorName, constant.name);
  const std::string_view data = bytes_of(constant);
  tensor.add_bytes(kRawData, data.data(), data.size());
}

void NodeWriter::write_head(pbf_writer& message, const sc_node& node) {
  for (const char* input : std::span(node.inputs, node.input_count))
    message.add_string(kInput, input);
  for (const char* output : std::span(node.outputs, node.output_count))
    message.add_string(kOutput, output);
  std::string name = node.name;
  if (!name.empty() && names_.contains(name) && node.output_count > 0) name += node.outputs[0];
  if (names_.insert(name).second) message.add_string(kNodeName, name);
}

void NodeWriter::write_branch(pbf_writer& node, const char* name, Nodes nodes, Nodes ends,
                              int place) {
  pbf_writer attribute(node, kAttribute);
  attribute.add_string(kAttributeName, name);
  attribute.add_int32(kKind, kIsGraph);
  pbf_writer graph(attribute, kSubgraph);
  graph.add_string(kGraphName, name);
  write(graph, nodes);
  NameSet made;
  for (const sc_node& each : nodes) made.insert(each.outputs, each.outputs + each.output_count);
  for (const sc_node& end : ends) {
    std::string result = end.inputs[place];
    if (made.erase(result) == 0) {  // a branch must make each of its outputs itself
      pbf_writer copy(graph, kNode);
      copy.add_string(kInput, result);
      result = fmt::format("{}#{}", end.outputs[0], name);
      copy.add_string(kOutput, result);
      copy.add_string(kOp, "Identity");
    }
    pbf_writer(graph, kGraphOutput).add_string(kValueName, result);
  }
}

NodeWriter::Nodes NodeWriter::write_if(pbf_writer& graph, Nodes nodes) {
  sc_node head = nodes[0];
  nodes = nodes.subspan(1);
  const Nodes first = take_while(nodes, false, head);
  const sc_node& middle = take_while(nodes, true, head)[0];
  const Nodes second = take_while(nodes, false, middle), ends = take_while(nodes, true, middle);
  pbf_writer message(graph, kNode);
  head.output_count = 0;
  write_head(message, head);
  for (const sc_node& end : ends) message.add_string(kOutput, end.outputs[0]);
  write_work(message, head);
  write_branch(message, "then_branch", first, ends, 1);
  write_branch(message, "else_branch", second, ends, 2);
  return nodes;
}

void NodeWriter::write(pbf_writer& graph, Nodes nodes) {
  while (!nodes.empty()) {
    const sc_node& node = nodes[0];
    if (same(node.op, kIf)) {
      nodes = write_if(graph, nodes);
      continue;
    }
    nodes = nodes.subspan(1);
    pbf_writer message(graph, kNode);
    write_head(message, node);
    if (own_opset(node) == 0) {
      write_work(message, node);
    } else {
      message.add_string(kOp, function_name(node, called_.size()));
      message.add_string(kDomain, kOwnDomain);
      called_.push_back(node);
    }
  }
}

void NodeWriter::write_functions(pbf_writer& file) const {
  if (called_.empty()) return;
  file.add_int64(kFormatVersion, kFormatWithFunctions);  // of a field given twice, the last counts
  {
    pbf_writer opset(file, kOpset);
    opset.add_string(kOpsetDomain, kOwnDomain);
    opset.add_int64(kVersion, 1);
  }
  for (std::size_t number = 0; const sc_node& node : called_) {
    pbf_writer function(file, kFunction);
    function.add_string(kFunctionName, function_name(node, number++));
    function.add_string(kFunctionDomain, kOwnDomain);
    pbf_writer(function, kFunctionOpset).add_int64(kVersion, own_opset(node));
    const auto write_ends = [&](pbf_writer& to, int inputs, int outputs) {
      for (std::int64_t i = 0; i < node.input_count; ++i)
        to.add_string(inputs, fmt::format("x{}", i));
      for (std::int64_t i = 0; i < node.output_count; ++i)
        to.add_string(outputs, fmt::format("y{}", i));
    };
    write_ends(function, kFunctionInput, kFunctionOutput);
    pbf_writer body(function, kFunctionNode);
    write_ends(body, kInput, kOutput);
    write_work(body, node);
  }
}

}  // namespace specconv::io::onnx

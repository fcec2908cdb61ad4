#include "graph.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace specconv::python {
namespace {

using host::OwnedGraph;

constexpr std::pair<nb::dlpack::dtype, sc_element_type> kTypes[] = {
    {nb::dtype<float>(), SC_ELEMENT_FLOAT32},
    {nb::dtype<double>(), SC_ELEMENT_FLOAT64},
    {{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float), 16, 1}, SC_ELEMENT_FLOAT16},
    {nb::dtype<std::uint16_t>(), SC_ELEMENT_BFLOAT16},  // its bits, since NumPy lacks it
    {nb::dtype<std::uint8_t>(), SC_ELEMENT_UINT8},
    {nb::dtype<std::int8_t>(), SC_ELEMENT_INT8},
    {nb::dtype<std::int32_t>(), SC_ELEMENT_INT32},
    {nb::dtype<std::int64_t>(), SC_ELEMENT_INT64},
    {nb::dtype<bool>(), SC_ELEMENT_BOOL}};

sc_tensor read_declaration(OwnedGraph& graph, nb::handle source) {
  return graph.make_tensor(field<std::string>(source, "name"),
                           field<sc_element_type>(source, "type"),
                           field<std::optional<OwnedGraph::Sizes>>(source, "shape"));
}

// A constant of a type that the core refuses is given as a declaration.
sc_tensor read_constant(OwnedGraph& graph, const std::string& name, nb::handle source) {
  if (nb::isinstance<nb::tuple>(source)) return read_declaration(graph, source);
  sc_tensor tensor = tensor_of(graph.keep(nb::cast<Input>(source, false)));
  tensor.name = graph.keep(name).c_str();
  return tensor;
}

OwnedGraph::Attribute read_attribute(OwnedGraph& graph, const std::string& name, nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return {name, nb::cast<std::string>(value)};
  if (!nb::isinstance<nb::list>(value)) return {name, read_constant(graph, name, value)};
  if (OwnedGraph::Sizes ints; nb::try_cast(value, ints, false)) return {name, ints};
  return {name, nb::cast<std::vector<double>>(value)};
}

nb::object value_of(const sc_attribute& attribute, nb::handle owner) {
  if (attribute.text != nullptr) return as_text(attribute.text);
  if (attribute.tensor != nullptr) return array_of(*attribute.tensor, owner);
  if (attribute.reals == nullptr) return nb::list(as_tuple(attribute.ints, attribute.count));
  return nb::cast(std::vector(attribute.reals, attribute.reals + attribute.count));
}

nb::list names_of(const char* const* names, std::int64_t count) {
  nb::list all;
  for (const char* name : std::span(names, count)) all.append(as_text(name));
  return all;
}

}  // namespace

nb::object python_class(const char* name) {
  return nb::module_::import_("specconv._graph").attr(name);
}

nb::object declaration_of(const sc_tensor& tensor) {
  const nb::object shape =
      tensor.rank < 0 ? nb::none() : nb::object(as_tuple(tensor.shape, tensor.rank));
  return python_class("Declaration")(as_text(tensor.name), tensor.type, shape);
}

sc_tensor tensor_of(const Input& array) {
  if (array.ndim() > SC_MAX_TENSOR_RANK) throw nb::value_error("an array has more than 8 axes");
  sc_tensor tensor = SC_TENSOR_INIT;
  tensor.type = 0;
  for (const auto& [dtype, type] : kTypes)
    tensor.type = array.dtype() == dtype ? type : tensor.type;
  tensor.rank = static_cast<std::int32_t>(array.ndim());
  std::copy_n(array.shape_ptr(), tensor.rank, tensor.shape);
  tensor.data = array.data();
  return tensor;
}

nb::object array_of(const sc_tensor& tensor, nb::handle owner) {
  const std::vector<std::size_t> shape(tensor.shape, tensor.shape + tensor.rank);
  void* const data = const_cast<void*>(tensor.data);  // PyTorch takes only writable arrays
  for (const auto& [dtype, type] : kTypes) {
    if (type != tensor.type) continue;
    return nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, dtype).cast();
  }
  return declaration_of(tensor);
}

OwnedGraph from_python(nb::handle source) {
  OwnedGraph graph;
  graph.set_opset(field<std::int64_t>(source, "opset"));
  for (const nb::handle input : source.attr("inputs"))
    graph.add_input(read_declaration(graph, input));
  for (const auto& [name, value] : field<nb::dict>(source, "constants")) {
    graph.add_constant(read_constant(graph, nb::cast<std::string>(name), value));
  }
  for (const nb::handle node : source.attr("nodes")) {
    std::vector<OwnedGraph::Attribute> attributes;
    for (const auto& [name, value] : field<nb::dict>(node, "attributes")) {
      attributes.push_back(read_attribute(graph, nb::cast<std::string>(name), value));
    }
    graph.add_node(field<std::string>(node, "op"), field<std::string>(node, "name"),
                   field<OwnedGraph::Names>(node, "inputs"),
                   field<OwnedGraph::Names>(node, "outputs"), attributes);
  }
  for (const auto& name : field<OwnedGraph::Names>(source, "outputs")) graph.add_output(name);
  return graph;
}

nb::object to_python(const sc_graph& graph, nb::handle owner) {
  nb::list inputs, nodes;
  const nb::dict constants;
  for (const sc_tensor& input : std::span(graph.inputs, graph.input_count))
    inputs.append(declaration_of(input));
  for (const sc_tensor& constant : std::span(graph.constants, graph.constant_count))
    constants[as_text(constant.name)] = array_of(constant, owner);
  for (const sc_node& node : std::span(graph.nodes, graph.node_count)) {
    const nb::dict attributes;
    for (const sc_attribute& attribute : std::span(node.attributes, node.attribute_count))
      attributes[as_text(attribute.name)] = value_of(attribute, owner);
    nodes.append(python_class("Node")(as_text(node.op), as_text(node.name),
                                      names_of(node.inputs, node.input_count),
                                      names_of(node.outputs, node.output_count), attributes));
  }
  return python_class("Graph")(graph.opset, inputs, constants, nodes,
                               names_of(graph.outputs, graph.output_count));
}

}  // namespace specconv::python

#include "host/model/owned_graph.hpp"

#include <algorithm>

#include "host/model/error.hpp"

namespace specconv::host {

sc_tensor OwnedGraph::make_tensor(const std::string& name, sc_element_type type,
                                  const std::optional<Sizes>& shape, const void* data) {
  if (shape && shape->size() > SC_MAX_TENSOR_RANK) {
    throw ModelError(SC_TOO_LARGE, "tensor \"" + name + "\" has more than " +
                                       std::to_string(SC_MAX_TENSOR_RANK) + " axes");
  }
  sc_tensor tensor = SC_TENSOR_INIT;
  tensor.name = keep_text(name);
  tensor.type = type;
  tensor.rank = shape ? static_cast<std::int32_t>(shape->size()) : -1;
  if (shape) std::copy(shape->begin(), shape->end(), tensor.shape);
  tensor.data = data;
  return tensor;
}

const char* const* OwnedGraph::keep_names(const Names& names) {
  auto& texts = keep(std::vector<const char*>());
  for (const std::string& name : keep(names)) texts.push_back(name.c_str());
  return texts.data();
}

void OwnedGraph::add_node(const std::string& op, const std::string& name, const Names& inputs,
                          const Names& outputs, std::vector<Attribute> attributes) {
  auto& views = keep(std::vector<sc_attribute>());
  for (const Attribute& attribute : keep(std::move(attributes))) {
    sc_attribute view = SC_ATTRIBUTE_INIT;
    view.name = attribute.name.c_str();
    if (const auto* ints = std::get_if<Sizes>(&attribute.value)) {
      view.ints = ints->data();
      view.count = std::ssize(*ints);
    } else if (const auto* reals = std::get_if<std::vector<double>>(&attribute.value)) {
      view.reals = reals->data();
      view.count = std::ssize(*reals);
    } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
      view.text = text->c_str();
    } else {
      view.tensor = &std::get<sc_tensor>(attribute.value);
    }
    views.push_back(view);
  }
  nodes_.push_back({sizeof(sc_node), keep_text(op), keep_text(name), keep_names(inputs),
                    std::ssize(inputs), keep_names(outputs), std::ssize(outputs), views.data(),
                    std::ssize(views)});
}

sc_graph OwnedGraph::view() const {
  return {sizeof(sc_graph),  opset_,
          inputs_.data(),    std::ssize(inputs_),
          constants_.data(), std::ssize(constants_),
          nodes_.data(),     std::ssize(nodes_),
          outputs_.data(),   std::ssize(outputs_)};
}

}  // namespace specconv::host

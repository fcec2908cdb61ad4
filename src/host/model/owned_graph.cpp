#include "host/model/owned_graph.hpp"

#include <algorithm>

#include "host/model/error.hpp"

namespace specconv::host {

template <class T>
T* OwnedGraph::keep_list(const T* first, std::size_t count) {
  // A copy of a graph shares what is there, and adds to memory of its own.
  if (lists_.use_count() != 1) {
    kept_.push_back(std::move(lists_));
    lists_ = std::make_shared<std::pmr::monotonic_buffer_resource>();
  }
  T* const copy = std::pmr::polymorphic_allocator<T>(lists_.get()).allocate(count);
  std::uninitialized_copy_n(first, count, copy);
  return copy;
}

const char* OwnedGraph::keep_text(const std::string& text) {
  return keep_list(text.c_str(), text.size() + 1);
}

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
  std::vector<const char*> texts;
  texts.reserve(names.size());
  for (const std::string& name : names) texts.push_back(keep_text(name));
  return keep_list(texts.data(), texts.size());
}

void OwnedGraph::add_node(const std::string& op, const std::string& name, const Names& inputs,
                          const Names& outputs, const std::vector<Attribute>& attributes) {
  std::vector<sc_attribute> views;
  for (const Attribute& attribute : attributes) {
    sc_attribute view = SC_ATTRIBUTE_INIT;
    view.name = keep_text(attribute.name);
    if (const auto* ints = std::get_if<Sizes>(&attribute.value)) {
      view.ints = keep_list(ints->data(), ints->size());
      view.count = std::ssize(*ints);
    } else if (const auto* reals = std::get_if<std::vector<double>>(&attribute.value)) {
      view.reals = keep_list(reals->data(), reals->size());
      view.count = std::ssize(*reals);
    } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
      view.text = keep_text(*text);
    } else {
      view.tensor = keep_list(&std::get<sc_tensor>(attribute.value), 1);
    }
    views.push_back(view);
  }
  nodes_.push_back({sizeof(sc_node), keep_text(op), keep_text(name), keep_names(inputs),
                    std::ssize(inputs), keep_names(outputs), std::ssize(outputs),
                    keep_list(views.data(), views.size()), std::ssize(views)});
}

sc_graph OwnedGraph::view() const {
  return {sizeof(sc_graph),  opset_,
          inputs_.data(),    std::ssize(inputs_),
          constants_.data(), std::ssize(constants_),
          nodes_.data(),     std::ssize(nodes_),
          outputs_.data(),   std::ssize(outputs_)};
}

}  // namespace specconv::host

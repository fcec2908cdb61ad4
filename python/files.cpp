// Models' files, through the readers that the command uses.
#include <nanobind/stl/filesystem.h>

#include "graph.hpp"
#include "io/json.hpp"
#include "io/models/graph.hpp"
#include "module.hpp"

namespace specconv::python {
namespace {

// So that a missing or forbidden file raises the usual OSError.
void check_opens(const io::Path& path) {
  nb::module_::import_("io").attr("open")(path, "rb").attr("close")();
}

template <class T>
nb::capsule owner_of(T value) {
  return {new T(std::move(value)), [](void* held) noexcept { delete static_cast<T*>(held); }};
}

nb::object owning_graph(host::OwnedGraph graph) {
  const nb::capsule owner = owner_of(std::move(graph));
  return to_python(static_cast<host::OwnedGraph*>(owner.data())->view(), owner);
}

nb::list texts_of(const std::vector<std::string>& texts) {
  nb::list all;
  for (const std::string& text : texts) all.append(as_text(text));
  return all;
}

nb::dict texts_of(const host::Notes::ByName<std::string>& texts) {
  nb::dict all;
  for (const auto& [key, text] : texts) all[as_text(key)] = as_text(text);
  return all;
}

nb::tuple with_notes(host::OwnedGraph graph) {
  const host::Notes notes = std::move(graph.notes);
  const nb::dict declarations;
  for (const auto& [name, declared] : notes.declarations) {
    declarations[as_text(name)] =
        nb::make_tuple(declaration_of(declared.tensor), texts_of(declared.size_names));
  }
  return nb::make_tuple(owning_graph(std::move(graph)),
                        python_class("Notes")(texts_of(notes.metadata), texts_of(notes.origin),
                                              declarations, texts_of(notes.classes)));
}

nb::tuple read_graph(const io::Path& path) {
  check_opens(path);
  return with_notes(io::load_graph(path));
}

nb::tuple parse_graph(const Input& bytes) {
  return with_notes(io::parse_graph({static_cast<const char*>(bytes.data()), bytes.nbytes()}));
}

nb::tuple read_checkpoint(const io::Path& path) {
  check_opens(path);
  io::Model model = io::load_model(path);
  const nb::capsule owner = owner_of(std::move(model.weights));
  const auto& weights = *static_cast<io::Values*>(owner.data());
  const io::Network network(model.description, {});
  const nb::dict tensors, graphs;
  for (const io::TensorPlace& place : network.tensors()) {
    sc_tensor tensor = SC_TENSOR_INIT;
    tensor.type = weights.dtype() == SC_FLOAT64 ? SC_ELEMENT_FLOAT64 : SC_ELEMENT_FLOAT32;
    tensor.rank = static_cast<std::int32_t>(place.shape.size());
    std::ranges::copy(place.shape, tensor.shape);
    tensor.data = weights.data() + place.offset * weights.item_bytes();
    tensors[as_text(place.name)] = array_of(tensor, owner);
  }
  for (std::size_t i = 0; i < model.description.layers.size(); ++i) {
    const io::Layer& layer = model.description.layers[i];
    if (!layer.graph) continue;
    graphs[as_text(layer.name)] =
        nb::make_tuple(owning_graph(*layer.graph), as_tuple(network.layer_info(i).output_shape, 3));
  }
  const std::string description = io::json_text(description_json(model.description));
  return nb::make_tuple(as_text(description), texts_of(model.class_names), tensors, graphs);
}

}  // namespace

void define_files(nb::module_& module) {
  module.def("read_graph", &read_graph);
  module.def("parse_graph", &parse_graph);
  module.def("read_checkpoint", &read_checkpoint);
}

}  // namespace specconv::python

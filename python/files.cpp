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

nb::list classes_of(const io::Model& model) {
  nb::list names;
  for (const std::string& name : model.class_names) names.append(as_text(name));
  return names;
}

nb::tuple read_graph(const io::Path& path) {
  check_opens(path);
  if (io::is_onnx(path)) return nb::make_tuple(owning_graph(io::load_graph(path)), nb::list());
  io::Model model = io::load_model(path);
  const nb::list classes = classes_of(model);
  return nb::make_tuple(owning_graph(io::graph_of(std::move(model))), classes);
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
  return nb::make_tuple(as_text(description), classes_of(model), tensors, graphs);
}

}  // namespace

void define_files(nb::module_& module) {
  module.def("read_graph", &read_graph);
  module.def("read_checkpoint", &read_checkpoint);
}

}  // namespace specconv::python

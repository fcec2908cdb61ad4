// The pure-C LeNet-5's model.dat: its weights as doubles, with no header.
#include <cstring>

#include "compat/classic_order.hpp"
#include "io/json.hpp"
#include "io/models/model.hpp"

namespace specconv::io {
namespace {

constexpr std::int64_t kClasses = 10;

Description classic_description() {
  Description description = load_description("lenet5-classic");
  description.has_own_recipe = false;  // the file has none to keep
  description.resolve(description.input, kClasses);
  return description;
}

std::vector<std::int32_t> file_order() {
  return host::classic_order(Network(classic_description(), {}).get());
}

// What decides the outputs.
Json architecture(const Description& description) {
  Json whole = description_json(description);
  Json& layers = whole["layers"];
  for (Json& layer : layers) {
    layer.erase("name");
    layer.erase("straight_through");
  }
  whole["input"].erase("levels");
  return {whole["input"], layers};
}

}  // namespace

Model parse_classic(std::string_view file) {
  const std::vector<std::int32_t> order = file_order();
  Model model{classic_description(), numbered_classes(kClasses),
              Values(SC_FLOAT64, std::ssize(order)), std::nullopt};
  for (std::size_t i = 0; i < order.size(); ++i) {
    std::memcpy(model.weights.data() + order[i] * sizeof(double), &file[i * sizeof(double)],
                sizeof(double));
  }
  if (!model.weights.is_finite())
    throw DataError("its weights hold NaN or Inf; use another copy of it");
  return model;
}

Model as_classic(Model model) {
  std::vector<Layer>& layers = model.description.layers;
  if (layers.back().settings.kind != SC_LAYER_RELU)
    layers.push_back(classic_description().layers.back());
  return parse_classic(classic_bytes(model));
}

std::string classic_bytes(const Model& model) {
  if (architecture(model.description) != architecture(classic_description())) {
    throw DataError(
        "a model.dat can hold only lenet5 with a last ReLU, for grey 28x28 images in 10 classes; "
        "train with --recipe classic, or write a .safetensors or .c file instead");
  }
  std::string file;
  for (const std::int64_t index : file_order()) {
    const double value = model.weights.get(index);
    file.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  return file;
}

}  // namespace specconv::io

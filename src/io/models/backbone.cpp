#include "io/models/backbone.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <list>
#include <utility>

#include "io/error.hpp"
#include "io/half.hpp"

namespace specconv::io {
namespace {

bool measures_batches(const Layer& layer) {
  if (layer.has_graph()) {
    const sc_graph graph = layer.graph->view();
    const auto normalizes = [](const sc_node& node) {
      return node.op == std::string_view("BatchNormalization");
    };
    return graph.inputs[0].shape[0] < 0 &&
           std::ranges::any_of(std::span(graph.nodes, graph.node_count), normalizes);
  }
  return layer.settings.kind == SC_LAYER_BATCH_NORM &&
         (layer.settings.flags & SC_LAYER_FIXED_STATISTICS) == 0;
}

bool fits(const Description& description, const Safetensors& state) {
  std::int64_t unexplained = std::ranges::count_if(
      state.tensors, [](const auto& entry) { return entry.first.ends_with(".weight"); });
  for (const Layer& layer : description.layers) {
    if (!layer.has_kernels() && !measures_batches(layer)) continue;
    const bool is_there = state.tensors.contains(layer.name + ".weight");
    if (!is_there && &layer != &description.layers[description.head()]) return false;
    unexplained -= is_there ? 1 : 0;
  }
  return unexplained == 0;
}

std::string widened(const StoredTensor& tensor) {
  const bool is_half = tensor.dtype == "F16";
  std::string floats(tensor.bytes.size() * 2, '\0');
  for (std::size_t i = 0; i + 1 < tensor.bytes.size(); i += 2) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, &tensor.bytes[i], sizeof bits);
    const float value = is_half ? from_half(bits) : std::bit_cast<float>(std::uint32_t{bits} << 16);
    std::memcpy(&floats[2 * i], &value, sizeof value);
  }
  return floats;
}

// torch.compile may wrap any part of a network, and DataParallel wraps the whole.
std::string unwrapped(std::string name) {
  constexpr std::string_view kCompiled = "_orig_mod.", kParallel = "module.";
  for (std::size_t at = 0; (at = name.find(kCompiled, at)) != std::string::npos;) {
    name.erase(at, kCompiled.size());
  }
  while (name.starts_with(kParallel)) name.erase(0, kParallel.size());
  return name;
}

}  // namespace

void tidy_state_dict(LooseModel& state) {
  const bool keeps_names = std::ranges::any_of(state.description.layers, [](const Layer& layer) {
    return unwrapped(layer.name) != layer.name;
  });
  struct Storage {
    std::shared_ptr<const void> file;
    std::list<std::string> widened_tensors;
  };
  const auto storage = std::make_shared<Storage>();
  storage->file = std::exchange(state.storage, storage);
  for (auto& [name, tensor] : std::exchange(state.contents.tensors, {})) {
    if (tensor.dtype == "F16" || tensor.dtype == "BF16") {
      tensor.bytes = storage->widened_tensors.emplace_back(widened(tensor));
      tensor.dtype = "F32";
    }
    if (!state.contents.tensors.emplace(keeps_names ? name : unwrapped(name), tensor).second) {
      throw DataError("it has \"{}\" twice, under different prefixes; save one network",
                      unwrapped(name));
    }
  }
}

LooseModel loosen(const Model& model) {
  const auto file = std::make_shared<std::string>(checkpoint_bytes(model));
  return {model.description, parse_safetensors(*file), file};
}

std::optional<Description> find_built_in_for(const Safetensors& state) {
  for (const BuiltIn& model : built_in_models()) {
    Description description = parse_description(model.text);
    if (fits(description, state)) return description;
  }
  return std::nullopt;
}

void open_head(Description& description) {
  std::vector<Layer>& layers = description.layers;
  if (layers.size() > 1 && layers.back().settings.kind == SC_LAYER_SIGMOID) layers.pop_back();
  const std::size_t last = description.head();
  // As in SqueezeNet, a convolution may give a map for each class.
  const bool has_head =
      layers[last].has_kernels() &&
      (layers[last].settings.outputs == 0 || last + 1 == layers.size() ||
       (last + 2 == layers.size() && layers.back().settings.kind == SC_LAYER_GLOBAL_AVERAGE_POOL));
  if (!has_head) {
    layers.push_back({"new_head", {}, {}});
    layers.back().settings.kind = SC_LAYER_LINEAR;
    while (std::ranges::count(layers, layers.back().name, &Layer::name) > 1)
      layers.back().name += "_";
  }
  Layer& head = layers[description.head()];
  head.settings.outputs = 0;
  head.settings.groups = 1;
  head.connections.clear();
}

Recipe fine_tuning_recipe(const Description& description) {
  Recipe recipe;
  recipe.epochs = 5;
  recipe.min_steps = 200;
  recipe.batch = 32;
  recipe.head_steps = 150;
  // Where an exporter has folded batch normalisation into the kernels, they need far smaller steps.
  recipe.learning_rate = std::ranges::any_of(description.layers, measures_batches) ? 1e-3 : 1e-4;
  recipe.weight_decay = 0.01;
  return recipe;
}

}  // namespace specconv::io

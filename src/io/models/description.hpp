// A network as users write it. docs/formats.md gives the keys.
#pragma once

#include <specconv/net.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "host/model/owned_graph.hpp"
#include "io/images/image.hpp"
#include "io/models/recipe.hpp"

namespace specconv::io {

struct Layer {
  std::string name;
  std::vector<std::string> inputs;  // none: the layer before
  std::vector<std::uint8_t> connections;
  sc_layer settings = SC_LAYER_INIT;  // without its pointers; 0 outputs stands for the classes
  std::shared_ptr<const host::OwnedGraph> graph = {};  // of an SC_LAYER_GRAPH

  std::string_view type() const;
  bool has_kernels() const;
  bool has_graph() const { return settings.kind == SC_LAYER_GRAPH; }
};

// Each channel of an image becomes (value - mean) / deviation.
struct ChannelLevels {
  std::array<double, 3> mean = {0, 0, 0}, deviation = {1, 1, 1};

  bool operator==(const ChannelLevels&) const = default;
};

struct Description {
  std::string name = "network";
  ImageShape input;  // sizes of 0 follow the data
  std::int64_t min_side = 0;
  bool standardize = true;
  ChannelLevels channel_levels;
  std::optional<Levels> levels;  // for images of more than 8 bits; none: training chooses
  std::int32_t loss = SC_LOSS_CROSS_ENTROPY;
  std::vector<Layer> layers;
  Recipe recipe;
  bool has_own_recipe = false;  // it has a "training" object

  // Fills in whatever was left to the data.
  void resolve(ImageShape shape, std::int64_t classes);
  // The number of the last layer with kernels, or else 0.
  std::size_t head() const;
};

Description parse_description(std::string_view text);

Levels read_levels(const nlohmann::json& value);
nlohmann::json levels_json(const Levels& levels);

// Leaves out the recipe, and spells out every default.
nlohmann::json description_json(const Description& description);

// With a recipe as its "training".
nlohmann::json description_json(const Description& description, const Recipe& recipe);

struct BuiltIn {
  std::string_view name;
  std::string_view text;
};
std::span<const BuiltIn> built_in_models();
const BuiltIn* find_built_in(std::string_view name);

// A built-in model's name, or a file's.
Description load_description(const std::string& name);

}  // namespace specconv::io

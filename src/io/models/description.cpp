#include "io/models/description.hpp"

#include <algorithm>
#include <utility>

#include "io/json.hpp"
#include "io/limits.hpp"
#include "io/models/safetensors.hpp"

namespace specconv::io {
namespace {

Words losses() { return {"cross_entropy", "squared"}; }  // in the order of their constants

constexpr std::int64_t kLargestNumber = 1 << 30;  // the core has tighter limits, and says so

// How a kind of layer is written.
struct LayerType {
  sc_layer_kind kind;
  std::string_view name;
  Words required_keys = {};
  Words optional_keys = {};
  bool strides_by_kernel = false;  // unless it is given a stride
  std::string_view input_key = "input";

  Words own_keys() const {
    Words keys = required_keys;
    keys.insert(keys.end(), optional_keys.begin(), optional_keys.end());
    return keys;
  }
};

const std::vector<LayerType>& layer_types() {
  static const std::vector<LayerType> types = {
      {SC_LAYER_CONV,
       "conv",
       {"outputs", "kernel"},
       {"stride", "padding", "dilation", "groups", "bias", "connections", "extra_padding"}},
      {SC_LAYER_LINEAR, "linear", {"outputs"}, {"bias"}},
      {SC_LAYER_MAX_POOL, "max_pool", {"kernel"}, {"stride", "padding", "extra_padding"}, true},
      {SC_LAYER_AVERAGE_POOL, "avg_pool", {"kernel"}, {"stride", "padding"}, true},
      {SC_LAYER_GLOBAL_AVERAGE_POOL, "global_avg_pool"},
      {SC_LAYER_RELU, "relu", {}, {"straight_through"}},
      {SC_LAYER_TANH, "tanh"},
      {SC_LAYER_BATCH_NORM, "batch_norm", {}, {"epsilon", "fixed_statistics"}},
      {.kind = SC_LAYER_ADD, .name = "add", .input_key = "inputs"},
      {SC_LAYER_DROPOUT, "dropout", {"rate"}},
      {.kind = SC_LAYER_MULTIPLY, .name = "multiply", .input_key = "inputs"},
      {.kind = SC_LAYER_CONCAT, .name = "concat", .input_key = "inputs"},
      {SC_LAYER_LAYER_NORM, "layer_norm", {}, {"epsilon"}},
      {SC_LAYER_RELU6, "relu6"},
      {SC_LAYER_LEAKY_RELU, "leaky_relu", {"slope"}},
      {SC_LAYER_SIGMOID, "sigmoid"},
      {SC_LAYER_HARD_SIGMOID, "hard_sigmoid"},
      {SC_LAYER_SILU, "silu"},
      {SC_LAYER_HARD_SWISH, "hard_swish"},
      {SC_LAYER_GELU, "gelu"},
      {SC_LAYER_GRAPH, "graph"},
  };
  return types;
}

const LayerType& type_of(const Layer& layer) {
  return *std::ranges::find(layer_types(), layer.settings.kind, &LayerType::kind);
}

// If "type" is missing, it is probably misspelt. This then returns the first type, so that the
// check for unknown keys can name the misspelling.
const LayerType& read_type(const Fields& fields) {
  Words names;
  for (const LayerType& type : layer_types()) names.push_back(type.name);
  std::int32_t position = 0;
  fields.get("type", position, names);
  return layer_types()[position];
}

// One number for both axes, or [height, width].
void get_pair(const Fields& fields, std::string_view key, std::int64_t least,
              std::int64_t (&pair)[2]) {
  const Json* value = fields.find(key);
  for (int axis = 0; value != nullptr && axis < 2; ++axis) {
    const bool is_pair = value->is_array() && value->size() == 2;
    pair[axis] = as_integer(is_pair ? (*value)[axis] : *value, key, least, kLargestNumber);
  }
}

// A name is part of PyTorch's names for the layer's tensors.
void check_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.';
  };
  if (name.empty() || name.size() > 100 || !std::all_of(name.begin(), name.end(), is_plain) ||
      ("." + name + ".").find("..") != std::string::npos ||
      (name + ".").starts_with("optimizer.")) {
    throw DataError(
        "\"{}\" cannot name a layer: use up to 100 letters, digits and _, with single dots between "
        "parts, and not \"optimizer\"",
        name);
  }
}

void read_connections(const Json& table, Layer& layer) {
  const Json::array_t& rows = as_list(table, "connections");
  for (const Json& row : rows) {
    const std::string marks = as_text(row, "connections");
    if (std::ssize(rows) != layer.settings.outputs || marks.empty() ||
        marks.size() != as_text(rows[0], "connections").size() ||
        marks.find_first_not_of("01") != std::string::npos) {
      throw DataError(
          "\"connections\" needs a string for each output, with a 0 or 1 for each input");
    }
    for (const char mark : marks) layer.connections.push_back(mark == '1' ? 1 : 0);
  }
}

void read_settings(const Fields& fields, const LayerType& type, Layer& layer) {
  sc_layer& settings = layer.settings;
  for (const std::string_view key : type.required_keys) fields.need(key);
  if (layer.has_kernels() && fields.need("outputs") != "classes") {
    advising(R"(correct it, or write "classes" for one output a class)",
             [&] { fields.get("outputs", settings.outputs, 1, kLargestNumber); });
  }
  get_pair(fields, "kernel", 1, settings.kernel);
  for (int axis = 0; axis < 2; ++axis) {
    settings.stride[axis] = type.strides_by_kernel ? settings.kernel[axis] : 1;
  }
  get_pair(fields, "stride", 1, settings.stride);
  get_pair(fields, "padding", 0, settings.padding);
  get_pair(fields, "dilation", 1, settings.dilation);
  fields.get("groups", settings.groups, 1, kLargestNumber);
  fields.get("rate", settings.rate, 1.0);
  get_pair(fields, "extra_padding", 0, settings.extra_padding);
  fields.get("epsilon", settings.epsilon, 1.0);
  fields.get("slope", settings.slope, 1.0);
  bool bias = true, straight_through = false, fixed_statistics = false;
  fields.get("bias", bias);
  fields.get("straight_through", straight_through);
  fields.get("fixed_statistics", fixed_statistics);
  settings.flags = (bias ? 0 : SC_LAYER_NO_BIAS) |
                   (straight_through ? SC_LAYER_STRAIGHT_THROUGH : 0) |
                   (fixed_statistics ? SC_LAYER_FIXED_STATISTICS : 0);
  if (const Json* table = fields.find("connections")) read_connections(*table, layer);
}

Layer read_layer(const Json& object, std::size_t index) {
  const Fields fields(object);
  Layer layer;
  const LayerType& type = read_type(fields);
  layer.settings.kind = type.kind;
  Words keys = type.own_keys();
  keys.insert(keys.begin(), {"type", "name", type.input_key});
  fields.allow_only(keys);
  fields.need("type");

  layer.name = std::to_string(index);  // as in nn.Sequential
  fields.get("name", layer.name);
  check_name(layer.name);
  if (const Json* input = fields.find("input")) layer.inputs = {as_text(*input, "input")};
  if (type.input_key == "inputs") {
    for (const Json& input : as_list(fields.need("inputs"), "inputs")) {
      layer.inputs.push_back(as_text(input, "inputs"));
    }
    if (layer.inputs.size() != 2) throw DataError("\"inputs\" must name two layers");
  }
  for (const std::string& input : layer.inputs) check_name(input);
  read_settings(fields, type, layer);
  return layer;
}

// One number for every channel, or three.
bool get_by_channel(const Fields& fields, std::string_view key, double least,
                    std::array<double, 3>& numbers) {
  const Json* value = fields.find(key);
  for (std::size_t c = 0; value != nullptr && c < 3; ++c) {
    const Json& one = value->is_array() && value->size() == 3 ? (*value)[c] : *value;
    if (!one.is_number() || one <= least || one >= 1e9) {
      throw DataError("\"{}\" must be one number or three, each between {:g} and 1e+09", key,
                      least);
    }
    numbers[c] = one;
  }
  return value != nullptr;
}

void read_input(const Json& object, Description& description) {
  const Fields fields(object);
  fields.allow_only(
      {"channels", "height", "width", "min_size", "standardize", "mean", "deviation", "levels"});
  fields.get("channels", description.input.channels, 1, 3);
  if (description.input.channels == 2) throw DataError("\"channels\" is 2 but must be 1 or 3");
  fields.get("height", description.input.height, 1, kMaxInputSide);
  fields.get("width", description.input.width, 1, kMaxInputSide);
  fields.get("min_size", description.min_side, 1, kMaxInputSide);
  const bool has_mean = get_by_channel(fields, "mean", -1e9, description.channel_levels.mean);
  const bool has_deviation =
      get_by_channel(fields, "deviation", 1e-9, description.channel_levels.deviation);
  description.standardize = !has_mean && !has_deviation;
  fields.get("standardize", description.standardize);
  if (const Json* levels = fields.find("levels")) description.levels = read_levels(*levels);
}

Json layer_json(const Layer& layer) {
  const sc_layer& settings = layer.settings;
  Json all = {{"outputs", settings.outputs > 0 ? Json(settings.outputs) : Json("classes")},
              {"kernel", settings.kernel},
              {"stride", settings.stride},
              {"padding", settings.padding},
              {"dilation", settings.dilation},
              {"groups", settings.groups},
              {"rate", settings.rate},
              {"slope", settings.slope},
              {"bias", (settings.flags & SC_LAYER_NO_BIAS) == 0},
              {"straight_through", (settings.flags & SC_LAYER_STRAIGHT_THROUGH) != 0}};
  if (settings.extra_padding[0] + settings.extra_padding[1] > 0)
    all["extra_padding"] = settings.extra_padding;
  if (settings.epsilon != 0) all["epsilon"] = settings.epsilon;
  if ((settings.flags & SC_LAYER_FIXED_STATISTICS) != 0) all["fixed_statistics"] = true;
  std::string row;
  for (const std::uint8_t connected : layer.connections) {
    row += connected != 0 ? '1' : '0';
    if (std::ssize(row) * settings.outputs < std::ssize(layer.connections)) continue;
    all["connections"].push_back(std::exchange(row, ""));
  }
  Json object = {{"type", layer.type()}, {"name", layer.name}};
  if (layer.inputs.size() == 1) object["input"] = layer.inputs[0];
  if (layer.inputs.size() == 2) object["inputs"] = layer.inputs;
  for (const std::string_view key : type_of(layer).own_keys()) {
    if (all.contains(key)) object[key] = all[key];
  }
  return object;
}

}  // namespace

std::string_view Layer::type() const { return type_of(*this).name; }

bool Layer::has_kernels() const {
  return std::ranges::count(type_of(*this).required_keys, "outputs") > 0;
}

std::size_t Description::head() const {
  std::size_t number = layers.size() - 1;
  while (number > 0 && !layers[number].has_kernels()) --number;
  return number;
}

void Description::resolve(ImageShape shape, std::int64_t classes) {
  input = shape;
  for (Layer& layer : layers) {
    if (layer.has_kernels() && layer.settings.outputs == 0) layer.settings.outputs = classes;
  }
}

Levels read_levels(const Json& value) {
  if (value == "full") return {Levels::kFull};
  if (value == "each_image") return {Levels::kEachImage};
  if (value.is_array() && value.size() == 2 && value[0].is_number() && value[1].is_number()) {
    const Window window = {value[0].get<double>(), value[1].get<double>()};
    if (window.width() > 0) return {Levels::kWindow, window};
  }
  throw DataError(
      R"("levels" must be "each_image", "full", or [black, white] with black below white)");
}

Json levels_json(const Levels& levels) {
  if (levels.kind == Levels::kWindow) return {levels.window.black, levels.window.white};
  return levels.kind == Levels::kFull ? "full" : "each_image";
}

Description parse_description(std::string_view text) {
  if (text.size() > kMaxDescriptionBytes) {
    throw DataError("the description passes the limit of {} bytes", kMaxDescriptionBytes);
  }
  const Json root = parse_json(text);
  const Fields fields(root);
  fields.allow_only({"name", "input", "loss", "layers", "training"});
  Description description;
  fields.get("name", description.name);
  fields.get("loss", description.loss, losses());
  if (const Json* input = fields.find("input")) {
    within("input", [&] { read_input(*input, description); });
  }
  if (const Json* training = fields.find("training")) {
    within("training", [&] { read_recipe(*training, description.recipe); });
    description.has_own_recipe = true;
  }
  const Json::array_t& layers = as_list(fields.need("layers"), "layers");
  if (layers.empty() || layers.size() > SC_MAX_LAYERS) {
    throw DataError("it has {} layers but must have 1 to {}", layers.size(), SC_MAX_LAYERS);
  }
  for (std::size_t i = 0; i < layers.size(); ++i) {
    description.layers.push_back(
        within(fmt::format("layers[{}]", i), [&] { return read_layer(layers[i], i); }));
  }
  return description;
}

Json description_json(const Description& description) {
  Json layers = Json::array();
  for (const Layer& layer : description.layers) layers.push_back(layer_json(layer));
  Json input = {{"channels", description.input.channels},
                {"height", description.input.height},
                {"width", description.input.width},
                {"standardize", description.standardize}};
  if (description.channel_levels != ChannelLevels()) {
    input["mean"] = description.channel_levels.mean;
    input["deviation"] = description.channel_levels.deviation;
  }
  if (description.levels) input["levels"] = levels_json(*description.levels);
  return {{"name", description.name},
          {"input", input},
          {"loss", losses()[description.loss]},
          {"layers", layers}};
}

Json description_json(const Description& description, const Recipe& recipe) {
  Json whole = description_json(description);
  whole["training"] = recipe_json(recipe);
  if (recipe.min_steps > 0) whole["training"]["min_steps"] = recipe.min_steps;
  return whole;
}

const BuiltIn* find_built_in(std::string_view name) {
  for (const BuiltIn& model : built_in_models()) {
    if (model.name == name) return &model;
  }
  return nullptr;
}

Description load_description(const std::string& name) {
  if (const BuiltIn* model = find_built_in(name)) return parse_description(model->text);
  return within(name, [&] {
    const MappedFile file(name);
    if (looks_like_safetensors(file.bytes())) {
      throw DataError("it holds weights, not a description; `train` takes a checkpoint as --init");
    }
    Description description =
        advising("correct the description", [&] { return parse_description(file.bytes()); });
    if (std::ranges::any_of(description.layers, &Layer::has_graph))
      throw DataError("only a checkpoint can hold a \"graph\" layer; give that in its place");
    return description;
  });
}

}  // namespace specconv::io

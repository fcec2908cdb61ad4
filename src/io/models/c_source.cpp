// A model as C99 source: constants that a linker can put in flash.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "io/error.hpp"
#include "io/models/model.hpp"

namespace specconv::io {
namespace {

constexpr std::string_view kOpening = "/* Written by `specconv convert --to c`.";

// Octal escapes end after three digits, unlike hexadecimal ones. A `?` could start a trigraph.
std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char byte : text) {
    const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?';
    quoted += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:03o}", byte);
  }
  return quoted + '"';
}

template <class Item>
std::string array(std::string_view declaration, std::int64_t count, int per_line,
                  const Item& item) {
  std::string text = fmt::format("{}[{}] = {{", declaration, count);
  for (std::int64_t i = 0; i < count; ++i) {
    text += (i % per_line == 0 ? "\n  " : " ") + item(i) + ",";
  }
  return text + "\n};\n\n";
}

std::string layer_initializer(const Layer& layer, std::int64_t number) {
  const sc_layer& settings = layer.settings;
  std::string text = fmt::format(
      "{{.size = sizeof(sc_layer), .name = {}, .kind = {}, /* {} */\n   .flags = {}, "
      ".outputs = {}, .groups = {}, .rate = {},\n   .kernel = {{{}}}, .stride = {{{}}}, "
      ".padding = {{{}}}, .dilation = {{{}}}",
      literal(layer.name), settings.kind, layer.type(), settings.flags, settings.outputs,
      settings.groups, settings.rate, fmt::join(settings.kernel, ", "),
      fmt::join(settings.stride, ", "), fmt::join(settings.padding, ", "),
      fmt::join(settings.dilation, ", "));
  if (!layer.suits_first_format()) {
    text += fmt::format(",\n   .extra_padding = {{{}}}, .epsilon = {}, .slope = {}",
                        fmt::join(settings.extra_padding, ", "), settings.epsilon, settings.slope);
  }
  for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
    text += fmt::format(",\n   .inputs[{}] = {}", i, literal(layer.inputs[i]));
  }
  if (!layer.connections.empty()) {
    text += fmt::format(",\n   .connections = connections{0}, .connections_bytes = {1}", number,
                        layer.connections.size());
  }
  return text + "}";
}

std::string description_source(const Description& description, std::string_view name) {
  const std::vector<Layer>& layers = description.layers;
  std::string text;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::vector<std::uint8_t>& table = layers[i].connections;
    if (table.empty()) continue;
    text += array(fmt::format("static const uint8_t connections{}", i), std::ssize(table), 24,
                  [&](std::int64_t at) { return std::to_string(table[at]); });
  }
  text += array("static const sc_layer layers", std::ssize(layers), 1,
                [&](std::int64_t i) { return layer_initializer(layers[i], i); });
  return text + fmt::format(R"(const sc_net_description {}_description = {{
  .size = sizeof(sc_net_description), .dtype = SC_FLOAT32, .flags = {},
  .input_shape = {{{}, {}, {}}}, .layers = layers, .layer_count = {}, .loss = {},
  .mean = {{{}}}, .deviation = {{{}}}
}};

)",
                            name, description.standardize ? "SC_NET_STANDARDIZE" : "0",
                            description.input.channels, description.input.height,
                            description.input.width, layers.size(),
                            description.loss == SC_LOSS_SQUARED ? "SC_LOSS_SQUARED"
                                                                : "SC_LOSS_CROSS_ENTROPY",
                            fmt::join(description.channel_levels.mean, ", "),
                            fmt::join(description.channel_levels.deviation, ", "));
}

}  // namespace

bool is_own_c_source(std::string_view file) { return file.starts_with(kOpening); }

bool is_c_name(std::string_view name) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isalpha(static_cast<unsigned char>(name[0])) != 0 &&
         std::ranges::all_of(name, is_part);
}

std::string c_source(const Model& model, std::string_view name) {
  const Values weights = model.weights.as(SC_FLOAT32);
  if (!weights.is_finite())
    throw DataError(
        "some weights are too large for float32; keep the model as a .safetensors file");
  std::string text = fmt::format(R"({1} Declare what you use:
 *
 *   extern const sc_net_description {0}_description;
 *   extern const char* const {0}_classes[];
 *   extern const float {0}_weights[];
 */
#include <specconv/net.h>

)",
                                 name, kOpening);
  text += description_source(model.description, name);
  text += array(fmt::format("const char* const {}_classes", name), std::ssize(model.class_names), 1,
                [&](std::int64_t i) { return literal(model.class_names[i]); });
  // Nine digits give back every float exactly.
  text += array(fmt::format("const float {}_weights", name), weights.count(), 5,
                [&](std::int64_t i) { return fmt::format("{:.8e}f", weights.get(i)); });
  text.pop_back();
  return text;
}

}  // namespace specconv::io

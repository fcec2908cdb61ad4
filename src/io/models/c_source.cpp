// A model as C99 source: constants that a linker can put in flash.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <set>

#include "base/arithmetic.hpp"
#include "io/error.hpp"
#include "io/models/model.hpp"
#include "io/output_file.hpp"

namespace specconv::io {
namespace {

// Octal escapes end after three digits, unlike hexadecimal ones. A `?` could start a trigraph.
std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char byte : text) {
    const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?';
    const auto digit = [byte](int shift) { return static_cast<char>('0' + (byte >> shift & 7)); };
    const char escape[] = {'\\', digit(6), digit(3), digit(0)};
    plain ? quoted.append(1, static_cast<char>(byte)) : quoted.append(escape, sizeof escape);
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
  if (settings.extra_padding[0] + settings.extra_padding[1] != 0 || settings.epsilon != 0 ||
      settings.slope != 0) {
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

// A part, and its name after `sc_part_`.
using NamedPart = std::pair<std::string_view, const sc_part*>;

NamedPart part_of(sc_layer_kind kind) {
  switch (kind) {
    case SC_LAYER_CONV:
    case SC_LAYER_LINEAR:
      return {"conv", &sc_part_conv};
    case SC_LAYER_MAX_POOL:
      return {"max_pool", &sc_part_max_pool};
    case SC_LAYER_AVERAGE_POOL:
      return {"average_pool", &sc_part_average_pool};
    case SC_LAYER_GLOBAL_AVERAGE_POOL:
      return {"global_average_pool", &sc_part_global_average_pool};
    case SC_LAYER_RELU:
      return {"relu", &sc_part_relu};
    case SC_LAYER_TANH:
      return {"tanh", &sc_part_tanh};
    case SC_LAYER_BATCH_NORM:
      return {"batch_norm", &sc_part_batch_norm};
    case SC_LAYER_ADD:
      return {"add", &sc_part_add};
    case SC_LAYER_DROPOUT:
      return {"dropout", &sc_part_dropout};
    case SC_LAYER_MULTIPLY:
      return {"multiply", &sc_part_multiply};
    case SC_LAYER_CONCAT:
      return {"concat", &sc_part_concat};
    case SC_LAYER_LAYER_NORM:
      return {"layer_norm", &sc_part_layer_norm};
    default:
      return {"curves", &sc_part_curves};
  }
}

bool can_plan(const Description& description, std::vector<const sc_part*> parts) {
  parts.push_back(nullptr);
  try {
    const Network network(description, {.parts = parts.data()});
    return true;
  } catch (const DataError&) {
    return false;
  }
}

std::string parts_source(const Description& description, std::string_view name,
                         sc_algorithm algorithm) {
  std::set<std::string_view> parts = {"in_place"};
  std::vector<const sc_part*> listed = {&sc_part_in_place};
  for (const Layer& layer : description.layers) {
    const auto [part_name, part] = part_of(layer.settings.kind);
    if (parts.insert(part_name).second) listed.push_back(part);
  }
  if (!can_plan(description, listed)) parts.emplace("direct");
  if (algorithm == SC_ALGORITHM_AUTO) parts.insert({"direct", "winograd", "fft"});
  if (algorithm > SC_ALGORITHM_DIRECT) parts.emplace(sc_algorithm_name(algorithm));
  return fmt::format("const sc_part* const {}_parts[] = {{\n  &sc_part_{},\n  NULL,\n}};\n\n", name,
                     fmt::join(parts, ",\n  &sc_part_"));
}

// A compiler reads a string far faster than the numbers in it.
std::string weights_as_strings(const Values& weights, std::string_view name) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::size_t kRowBytes = 4000;  // C99 promises strings of 4,095
  const std::string_view bytes(weights.data(), weights.count() * sizeof(float));
  std::string text =
      fmt::format(R"(#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "these weights are little-endian"
#endif
#if defined(__GNUC__) && __GNUC__ >= 15 || defined(__clang_major__) && __clang_major__ >= 21
#pragma GCC diagnostic ignored "-Wunterminated-string-initialization"
#endif

/* The bytes of an array of floats. */
const union {{ char rows[{}][{}]; float first; }} {}_weights = {{{{
)",
                  ceil_div(bytes.size(), kRowBytes), kRowBytes, name);
  for (std::size_t at = 0; at < bytes.size(); at += kRowBytes)
    text += literal(bytes.substr(at, kRowBytes)) + ",\n";
  return text + "}};\n";
}

}  // namespace

bool is_c_name(std::string_view name) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isalpha(static_cast<unsigned char>(name[0])) != 0 &&
         std::ranges::all_of(name, is_part);
}

std::string c_source(const Model& model, std::string_view name, sc_algorithm algorithm) {
  const Values weights = model.weights.as(SC_FLOAT32);
  if (!weights.is_finite())
    throw DataError(
        "some weights are too large for float32; keep the model as a .safetensors file");
  std::string text = fmt::format(R"(/* Written by `specconv convert --to c`. Declare what you use:
 *
 *   extern const sc_net_description {0}_description;
 *   extern const sc_part* const {0}_parts[];
 *   extern const char* const {0}_classes[];
 *   extern const float {0}_weights[];
 */
#include <specconv/parts.h>

)",
                                 name);
  text += description_source(model.description, name);
  text += parts_source(model.description, name, algorithm);
  text += array(fmt::format("const char* const {}_classes", name), std::ssize(model.class_names), 1,
                [&](std::int64_t i) { return literal(model.class_names[i]); });
  constexpr std::int64_t kMostNumbers = 1 << 18;
  // Nine digits give back every float exactly.
  text += weights.count() > kMostNumbers
              ? weights_as_strings(weights, name)
              : array(fmt::format("const float {}_weights", name), weights.count(), 5,
                      [&](std::int64_t i) { return fmt::format("{:.8e}f", weights.get(i)); });
  return sealed(text.append("// CRC-32 of the above: ").append(kBlankSeal));
}

}  // namespace specconv::io

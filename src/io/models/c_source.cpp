// A model as C99 source: constants that a linker can put in flash.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <set>

#include "base/arithmetic.hpp"
#include "host/model/blocks.hpp"
#include "host/model/survey.hpp"
#include "io/error.hpp"
#include "io/models/graph.hpp"
#include "io/models/graph_draft.hpp"
#include "io/output_file.hpp"
#include "net/layer_builder.hpp"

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

// A compiler reads a string far faster than the numbers in it.
std::string as_strings(std::string_view qualifiers, std::string_view name, std::string_view bytes) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::size_t kMostRowBytes = 4000;  // C99 promises strings of 4,095
  const std::size_t row_bytes = ceil_div(bytes.size(), ceil_div(bytes.size(), kMostRowBytes));
  std::string text =
      fmt::format(R"(#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "these numbers are little-endian"
#endif
#if defined(__GNUC__) && __GNUC__ >= 15 || defined(__clang_major__) && __clang_major__ >= 21
#pragma GCC diagnostic ignored "-Wunterminated-string-initialization"
#endif

/* Numbers, as their bytes. */
{} union {{ char rows[{}][{}]; float first; double aligned; }} {} = {{{{
)",
                  qualifiers, ceil_div(bytes.size(), row_bytes), row_bytes, name);
  for (std::size_t at = 0; at < bytes.size(); at += row_bytes)
    text += literal(bytes.substr(at, row_bytes)) + ",\n";
  return text + "}};\n\n";
}

// An sc_graph, with all of its numbers in one array beside it.
class GraphSource {
 public:
  explicit GraphSource(std::string name) : name_(std::move(name)) {}

  std::string write(std::string_view qualifiers, const sc_graph& graph) && {
    const auto tensors = [&](const sc_tensor* first, std::int64_t count) {
      return list("sc_tensor", first, count,
                  [&](const sc_tensor& each) { return "\n  " + tensor(each); });
    };
    std::string text =
        fmt::format("{} sc_graph {} = {{sizeof(sc_graph), {}", qualifiers, name_, graph.opset);
    text += ",\n " + tensors(graph.inputs, graph.input_count);
    text += ",\n " + tensors(graph.constants, graph.constant_count);
    text += ",\n " + list("sc_node", graph.nodes, graph.node_count,
                          [&](const sc_node& each) { return node(each); });
    text += ",\n " + names(graph.outputs, graph.output_count) + "};\n\n";
    return numbers_.empty() ? text
                            : as_strings("static const", name_ + "_numbers", numbers_) + text;
  }

 private:
  // A pointer to an array, and its length.
  template <class T, class Item>
  static std::string list(const char* type, const T* first, std::int64_t count, const Item& item) {
    std::vector<std::string> items(count);
    std::transform(first, first + count, items.begin(), item);
    if (count == 0) return "NULL, 0";
    return fmt::format("({} const[]){{{}}}, {}", type, fmt::join(items, ", "), count);
  }

  static std::string names(const char* const* first, std::int64_t count) {
    return list("const char*", first, count, literal);
  }

  std::string pointer(const void* data, std::size_t bytes) {
    if (data == nullptr) return "NULL";
    const std::size_t offset = numbers_.size();
    numbers_.append(static_cast<const char*>(data), bytes);
    numbers_.resize(round_up(std::max(numbers_.size(), offset + 1), sizeof(double)));
    return fmt::format("(const void*)((const char*)&{}_numbers + {})", name_, offset);
  }

  std::string tensor(const sc_tensor& given) {
    const Sizes shape = given.rank > 0 ? shape_of(given) : Sizes{0};
    return fmt::format("{{sizeof(sc_tensor), {}, {}, {}, {{{}}}, {}}}", literal(given.name),
                       given.type, given.rank, fmt::join(shape, ", "),
                       pointer(given.data, given.data != nullptr ? bytes_of(given).size() : 0));
  }

  std::string attribute(const sc_attribute& given) {
    // Only one of the four pointers is set, so their order here does not matter.
    return fmt::format(
        "\n    {{sizeof(sc_attribute), {}, {}, {}, {}, {}, {}}}", literal(given.name), given.count,
        pointer(given.ints, given.count * sizeof(std::int64_t)),
        pointer(given.reals, given.count * sizeof(double)),
        given.text != nullptr ? literal(given.text) : "NULL",
        given.tensor != nullptr ? "&(const sc_tensor)" + tensor(*given.tensor) : "NULL");
  }

  std::string node(const sc_node& given) {
    return fmt::format("\n  {{sizeof(sc_node), {}, {},\n   {},\n   {},\n   {}}}", literal(given.op),
                       literal(given.name), names(given.inputs, given.input_count),
                       names(given.outputs, given.output_count),
                       list("sc_attribute", given.attributes, given.attribute_count,
                            [&](const sc_attribute& each) { return attribute(each); }));
  }

  std::string name_;
  std::string numbers_;
};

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
  if (layer.has_graph()) text += fmt::format(",\n   .graph = &graph{}", number);
  return text + "}";
}

std::string description_source(const Description& description, std::string_view name) {
  const std::vector<Layer>& layers = description.layers;
  std::string text;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].has_graph())
      text += GraphSource(fmt::format("graph{}", i)).write("static const", layers[i].graph->view());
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

using PartNames = std::set<std::string>;  // after `sc_part_`

// Every part but the solvers that take more flash than sc_part_in_place.
constexpr const sc_part* kSmallestSolver[] = {&sc_part_in_place,
                                              &net::kEveryLayer,
                                              &sc_part_graph,
                                              &sc_part_onnx_activations,
                                              &sc_part_onnx_arithmetic,
                                              &sc_part_onnx_indexing,
                                              &sc_part_onnx_movement,
                                              &sc_part_onnx_normalizations,
                                              &sc_part_onnx_products,
                                              &sc_part_onnx_recurrent,
                                              &sc_part_onnx_reductions,
                                              &sc_part_onnx_resizing,
                                              &sc_part_onnx_sampling,
                                              &sc_part_onnx_shapes,
                                              &sc_part_onnx_windows,
                                              &sc_part_onnx_quantization,
                                              &sc_part_onnx_quantized_layers,
                                              nullptr};

bool works_in_place(const Description& description) {
  try {
    const Network network(description, {.parts = kSmallestSolver});
    return true;
  } catch (const DataError&) {
    return false;
  }
}

// A solver takes or refuses a convolution at any size of image, so free sizes may be guessed.
bool works_in_place(const sc_graph& graph) {
  std::vector<sc_tensor> inputs(graph.inputs, graph.inputs + graph.input_count);
  host::guess_free_sizes(inputs);
  host::Blocks memory;
  sc_graph_plan* plan = nullptr;
  return sc_graph_plan_init_from(kSmallestSolver, &graph, inputs.data(), nullptr,
                                 host::Blocks::allocate, &memory, &plan, nullptr) == SC_OK;
}

void add_parts(const sc_graph& graph, PartNames& parts) {
  for (const sc_node& node : std::span(graph.nodes, graph.node_count)) {
    const char* const family = specconv::onnx::family_of(node.op);
    if (family != nullptr) parts.insert(fmt::format("onnx_{}", family));
  }
}

PartNames parts_of(const Description& description) {
  PartNames parts;
  for (const Layer& layer : description.layers) {
    const sc_layer_kind kind = layer.settings.kind;
    parts.emplace(kind == SC_LAYER_LINEAR                           ? "conv"
                  : kind == SC_LAYER_AVERAGE_POOL                   ? "average_pool"
                  : kind == SC_LAYER_GLOBAL_AVERAGE_POOL            ? "global_average_pool"
                  : kind >= SC_LAYER_RELU6 && kind <= SC_LAYER_GELU ? "curves"
                                                                    : layer.type());
    if (layer.has_graph()) add_parts(layer.graph->view(), parts);
  }
  return parts;
}

std::string parts_source(PartNames parts, bool is_in_place_enough, std::string_view name,
                         sc_algorithm algorithm) {
  parts.emplace("in_place");
  if (!is_in_place_enough) parts.emplace("direct");
  if (algorithm == SC_ALGORITHM_AUTO) parts.insert({"direct", "winograd", "fft"});
  if (algorithm > SC_ALGORITHM_DIRECT) parts.emplace(sc_algorithm_name(algorithm));
  return fmt::format("const sc_part* const {}_parts[] = {{\n  &sc_part_{},\n  NULL,\n}};\n\n", name,
                     fmt::join(parts, ",\n  &sc_part_"));
}

std::string whole_file(std::string_view declarations, const std::string& body) {
  return sealed(
      fmt::format("/* Written by `specconv convert --to c`. Declare what you use:\n *\n{} */\n"
                  "#include <specconv/parts.h>\n\n{}// CRC-32 of the above: {}",
                  declarations, body, kBlankSeal));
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
  const Description& description = model.description;
  std::string text = description_source(description, name);
  text += parts_source(parts_of(description), works_in_place(description), name, algorithm);
  text += array(fmt::format("const char* const {}_classes", name), std::ssize(model.class_names), 1,
                [&](std::int64_t i) { return literal(model.class_names[i]); });
  constexpr std::int64_t kMostNumbers = 1 << 18;
  // Nine digits give back every float exactly.
  text += weights.count() > kMostNumbers
              ? as_strings("const", fmt::format("{}_weights", name), weights.bytes())
              : array(fmt::format("const float {}_weights", name), weights.count(), 5,
                      [&](std::int64_t i) { return fmt::format("{:.8e}f", weights.get(i)); });
  return whole_file(fmt::format(R"( *   extern const sc_net_description {0}_description;
 *   extern const sc_part* const {0}_parts[];
 *   extern const char* const {0}_classes[];
 *   extern const float {0}_weights[];
)",
                                name),
                    text);
}

std::string c_source(const OnnxFile& file, std::string_view name, sc_algorithm algorithm) {
  GraphDraft draft(file.graph);
  draft.fold_constants();  // or the device would compute them into its RAM
  const host::OwnedGraph owned = draft.finish();
  const sc_graph graph = owned.view();
  PartNames parts;
  add_parts(graph, parts);
  return whole_file(fmt::format(R"( *   extern const sc_graph {0}_graph;
 *   extern const sc_part* const {0}_parts[];
)",
                                name),
                    GraphSource(fmt::format("{}_graph", name)).write("const", graph) +
                        parts_source(parts, works_in_place(graph), name, algorithm));
}

}  // namespace specconv::io

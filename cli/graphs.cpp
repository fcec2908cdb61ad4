#include "graphs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/element.hpp"
#include "io/limits.hpp"
#include "ops/builder.hpp"

namespace specconv::cli {
namespace {

bool is_layers_type(sc_element_type type) { return type == SC_ELEMENT_FLOAT32 || is_half(type); }

}  // namespace

std::unique_ptr<host::Model> start_graph(const host::OwnedGraph& graph,
                                         const CommonOptions& common) {
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.algorithm = common.algorithm.value_or(SC_ALGORITHM_AUTO);
  options.precision = common.engine().precision;
  return std::make_unique<host::Model>(graph, &options);
}

host::Model for_few_runs(const io::GraphDraft& graph) {
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.prepared_cap_bytes = 0;
  options.algorithm = SC_ALGORITHM_DIRECT;
  return {graph.finish(), &options};
}

io::OnnxFile open_onnx(const std::string& path) {
  io::OnnxFile file = quoting_safely([&] { return io::load_onnx(path); });
  within_graph(path, [&] { start_graph(file.graph, {}); });
  return file;
}

std::int64_t parameter_count(const sc_graph& graph) {
  std::int64_t count = 0;
  const auto add = [&](const sc_tensor& constant) {
    const bool is_quantized = constant.rank > 1 && (constant.type == SC_ELEMENT_INT8 ||
                                                    constant.type == SC_ELEMENT_UINT8);
    if (is_layers_type(constant.type) || is_quantized) count += io::element_count(constant);
  };
  std::ranges::for_each(std::span(graph.constants, graph.constant_count), add);
  for (const sc_node& node : std::span(graph.nodes, graph.node_count)) {
    if (node.op != std::string_view("Constant")) continue;
    for (const sc_attribute& attribute : std::span(node.attributes, node.attribute_count)) {
      if (attribute.tensor != nullptr) add(*attribute.tensor);
    }
  }
  return count;
}

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t size : shape) {
    text.append(text.empty() ? "" : "x").append(size < 0 ? "?" : std::to_string(size));
  }
  return text.empty() ? "1" : text;
}

std::string shape_text(const sc_tensor& tensor) {
  return tensor.rank < 0 ? "of any shape" : shape_text(io::shape_of(tensor));
}

bool takes_images(const sc_graph& graph) {
  if (graph.input_count != 1 || graph.inputs[0].rank != 4 ||
      !(is_layers_type(graph.inputs[0].type) || graph.inputs[0].type == SC_ELEMENT_UINT8))
    return false;
  const std::int64_t channels = image_shape(graph.inputs[0]).channels;
  return channels < 0 || channels == 1 || channels == 3;
}

sc_tensor image_input(const sc_graph& graph) {
  if (takes_images(graph)) return graph.inputs[0];
  const sc_tensor* const inputs = graph.inputs;
  throw io::DataError(
      "it takes {}, not one batch of grey or colour images, in real numbers or uint8; run it with "
      "specconv.Model in Python",
      graph.input_count == 1
          ? fmt::format("{} {}", ops::type_name(inputs->type), shape_text(*inputs))
          : fmt::format("{} inputs", graph.input_count));
}

bool has_channels_last(const sc_tensor& image) {
  const auto are_colours = [&](int axis) {
    return image.shape[axis] == 1 || image.shape[axis] == 3;
  };
  return are_colours(3) && !are_colours(1);
}

bool has_free_sizes(const sc_tensor& input) {
  return input.rank < 0 ||
         std::ranges::any_of(io::shape_of(input), [](auto size) { return size < 0; });
}

sc_tensor with_sizes(sc_tensor input, const io::ImageShape& options) {
  if (input.rank > 0 && input.shape[0] < 0) input.shape[0] = 1;
  if (input.rank != 4) return input;
  const std::int64_t given[] = {options.channels, options.height, options.width};
  const int shift = has_channels_last(input) ? 1 : 0;
  for (int axis = 1; axis < 4; ++axis) {
    const std::int64_t size = given[(axis - 1 + shift) % 3];
    if (size > 0) input.shape[axis] = size;
  }
  return input;
}

sc_tensor with_free_sizes(const sc_tensor& input, const io::ImageShape& options) {
  sc_tensor filled = with_sizes(input, options);
  for (int axis = 0; axis < input.rank; ++axis) {
    if (input.shape[axis] >= 0) filled.shape[axis] = input.shape[axis];
  }
  return filled;
}

io::ImageShape image_shape(const sc_tensor& image) {
  const std::int64_t* const sizes = image.shape;
  return has_channels_last(image) ? io::ImageShape{sizes[3], sizes[1], sizes[2]}
                                  : io::ImageShape{sizes[1], sizes[2], sizes[3]};
}

io::ImageShape checked_image_shape(const sc_tensor& image) {
  const io::ImageShape shape = image_shape(image);
  if (std::max(shape.height, shape.width) <= io::kMaxInputSide) return shape;
  throw io::DataError("its input is {}, over the limit of {} pixels a side", shape_text(image),
                      io::kMaxInputSide);
}

std::int64_t classes_in(const io::Sizes& output, std::int64_t batch) {
  if (output.empty() || output[0] != batch) return 0;
  const std::int64_t count =
      std::reduce(output.begin() + 1, output.end(), std::int64_t{1}, std::multiplies());
  return count == 1 || std::find(output.begin() + 1, output.end(), count) != output.end() ? count
                                                                                          : 0;
}

}  // namespace specconv::cli

#include "io/models/graph.hpp"

#include <algorithm>
#include <map>
#include <numbers>

#include "io/error.hpp"
#include "io/models/graph_draft.hpp"

namespace specconv::io {
namespace {

using host::OwnedGraph;
using Attributes = std::vector<OwnedGraph::Attribute>;
using Reals = std::vector<double>;

constexpr std::int64_t kAsImage[] = {0, -1, 1, 1};

// A graph layer's own opset, or else the lowest that will do, since more programs read that.
std::int64_t opset_for(const Description& description) {
  std::int64_t opset = 11;
  for (const Layer& layer : description.layers) {
    if (layer.has_graph()) return layer.graph->view().opset;
    if (layer.settings.kind == SC_LAYER_LAYER_NORM) opset = 17;
  }
  return opset;
}

class LayerWriter {
 public:
  LayerWriter(const Description& description, Values given) {
    const Values& weights =
        graph_.keep(given.dtype() == SC_FLOAT32 ? std::move(given) : given.as(SC_FLOAT32));
    for (const TensorPlace& place : Network(description, {}).tensors()) {
      tensors_[place.name] = graph_.make_tensor(place.name, SC_ELEMENT_FLOAT32, place.shape,
                                                weights.data() + place.offset * sizeof(float));
    }
  }

  OwnedGraph write(const Description& description) && {
    const ImageShape image = description.input;
    graph_.set_opset(opset_for(description));
    const Layer& first = description.layers[0];
    const std::int64_t batch = first.has_graph() ? first.graph->view().inputs[0].shape[0] : -1;
    graph_.add_input(graph_.make_tensor("input", SC_ELEMENT_FLOAT32,
                                        Sizes{batch, image.channels, image.height, image.width}));
    std::string last = name_ = "input";
    if (description.standardize) last = standardize(last);
    if (description.channel_levels != ChannelLevels()) last = level(last, description);
    std::map<std::string, std::string> values = {{"input", last}};
    for (const Layer& layer : description.layers) {
      Names inputs;
      for (const std::string& source : layer.inputs) inputs.push_back(values.at(source));
      if (inputs.empty()) inputs.push_back(last);
      name_ = layer.name;
      values[name_] = last = add_layer(layer, inputs);
    }
    graph_.add_node("Flatten", "", {last}, {"logits"});
    graph_.add_output("logits");
    return std::move(graph_);
  }

 private:
  std::string constant(const Sizes& shape, const void* data,
                       sc_element_type type = SC_ELEMENT_FLOAT32) {
    std::string name = fmt::format("#{}", count_++);
    graph_.add_constant(graph_.make_tensor(name, type, shape, data));
    return name;
  }

  std::string add(const char* op, const Names& inputs, const Attributes& attributes = {}) {
    std::string output = fmt::format("#{}", count_++);
    graph_.add_node(op, name_, inputs, {output}, attributes);
    return output;
  }

  std::string number(double value) { return constant({}, &graph_.keep(static_cast<float>(value))); }

  std::string level(const std::string& image, const Description& description) {
    const auto by_channel = [&](const std::array<double, 3>& numbers) {
      const auto& kept = graph_.keep(std::vector<float>(numbers.begin(), numbers.end()));
      return constant({description.input.channels, 1, 1}, kept.data());
    };
    const auto& [mean, deviation] = description.channel_levels;
    const std::string centred = add("Sub", {image, by_channel(mean)});
    return add("Div", {centred, by_channel(deviation)});
  }

  // Taking off the least pixel first, and adding a tiny variance, turn a blank image into zeros.
  std::string standardize(const std::string& image) {
    const auto over_image = [&](const char* op, const std::string& x) {
      return add(op, {x}, {{"axes", Sizes{1, 2, 3}}});
    };
    const std::string raised = add("Sub", {image, over_image("ReduceMin", image)});
    const std::string centred = add("Sub", {raised, over_image("ReduceMean", raised)});
    const std::string variance = over_image("ReduceMean", add("Mul", {centred, centred}));
    return add("Div", {centred, add("Sqrt", {add("Add", {variance, number(1e-30)})})});
  }

  std::string normalize_pixels(const std::string& x, double epsilon) {
    const std::string last = add("Transpose", {x}, {{"perm", Sizes{0, 2, 3, 1}}});
    const std::string y = add("LayerNormalization", {last, tensor("weight"), tensor("bias")},
                              {{"epsilon", Reals{epsilon}}});
    return add("Transpose", {y}, {{"perm", Sizes{0, 3, 1, 2}}});
  }

  std::string hard_sigmoid(const std::string& x) {
    return add("HardSigmoid", {x}, {{"alpha", Reals{1.0 / 6}}});
  }

  std::string gelu(const std::string& x) {
    const std::string erf = add("Erf", {add("Div", {x, number(std::numbers::sqrt2)})});
    const std::string twice = add("Mul", {x, add("Add", {erf, number(1)})});
    return add("Mul", {twice, number(0.5)});
  }

  // Adds one of the layer's weights, under PyTorch's name for it. Empty if the layer lacks it.
  std::string tensor(const char* role) {
    const auto found = tensors_.find(name_ + "." + role);
    if (found == tensors_.end()) return "";
    graph_.add_constant(found->second);
    return found->first;
  }

  std::string add_graph(const OwnedGraph& layer, const std::string& x) {
    GraphDraft& inner = graph_.keep(GraphDraft(layer));
    if (inner.opset != graph_.view().opset) throw DataError("its graphs have different opsets");
    const auto rename = [&](const std::string& name) {
      return name.empty() ? name : name == inner.inputs[0].name ? x : name_ + "." + name;
    };
    for (sc_tensor weight : std::span(inner.inputs).subspan(1)) {
      weight.data = tensors_.at(rename(weight.name)).data;
      inner.constants[weight.name] = weight;
    }
    for (const auto& [name, given] : inner.constants)
      graph_.add_constant(
          graph_.make_tensor(rename(name), given.type, shape_of(given), given.data));
    for (GraphDraft::Node& node : inner.nodes) {
      for (Names* const names : {&node.inputs, &node.outputs})
        std::ranges::transform(*names, names->begin(), rename);
      graph_.add_node(node.op, node.name, node.inputs, node.outputs, node.attributes);
    }
    return rename(inner.outputs[0]);
  }

  std::string slide(const char* op, const sc_layer& layer, const Names& inputs,
                    Attributes attributes = {}) {
    const auto [rows, columns] = layer.padding;
    attributes.push_back({"kernel_shape", Sizes(layer.kernel, layer.kernel + 2)});
    attributes.push_back({"strides", Sizes(layer.stride, layer.stride + 2)});
    attributes.push_back({"pads", Sizes{rows, columns, rows + layer.extra_padding[0],
                                        columns + layer.extra_padding[1]}});
    return add(op, inputs, attributes);
  }

  std::string add_conv(const Layer& layer, const std::string& x) {
    const sc_layer& settings = layer.settings;
    std::string weight = tensor("weight");
    if (!layer.connections.empty()) {
      const auto& mask =
          graph_.keep(std::vector<float>(layer.connections.begin(), layer.connections.end()));
      const Sizes shape = {settings.outputs, std::ssize(mask) / settings.outputs, 1, 1};
      weight = add("Mul", {weight, constant(shape, mask.data())});
    }
    return slide("Conv", settings, {x, weight, tensor("bias")},
                 {{"dilations", Sizes(settings.dilation, settings.dilation + 2)},
                  {"group", Sizes{settings.groups}}});
  }

  std::string add_layer(const Layer& layer, const Names& inputs) {
    const double epsilon = layer.settings.epsilon > 0 ? layer.settings.epsilon : 1e-5;
    switch (layer.settings.kind) {
      case SC_LAYER_CONV:
        return add_conv(layer, inputs[0]);
      case SC_LAYER_LINEAR: {
        const std::string product =
            add("Gemm", {add("Flatten", inputs), tensor("weight"), tensor("bias")},
                {{"transB", Sizes{1}}});
        return add("Reshape", {product, constant({4}, kAsImage, SC_ELEMENT_INT64)});
      }
      case SC_LAYER_MAX_POOL:
        return slide("MaxPool", layer.settings, inputs);
      case SC_LAYER_AVERAGE_POOL:
        return slide("AveragePool", layer.settings, inputs, {{"count_include_pad", Sizes{1}}});
      case SC_LAYER_GLOBAL_AVERAGE_POOL:
        return add("GlobalAveragePool", inputs);
      case SC_LAYER_RELU:
        return add("Relu", inputs);
      case SC_LAYER_TANH:
        return add("Tanh", inputs);
      case SC_LAYER_BATCH_NORM:
        return add("BatchNormalization",
                   {inputs[0], tensor("weight"), tensor("bias"), tensor("running_mean"),
                    tensor("running_var")},
                   {{"epsilon", Reals{epsilon}}});
      case SC_LAYER_ADD:
        return add("Add", inputs);
      case SC_LAYER_DROPOUT:
        return inputs[0];
      case SC_LAYER_MULTIPLY:
        return add("Mul", inputs);
      case SC_LAYER_CONCAT:
        return add("Concat", inputs, {{"axis", Sizes{1}}});
      case SC_LAYER_LAYER_NORM:
        return normalize_pixels(inputs[0], epsilon);
      case SC_LAYER_RELU6:
        return add("Clip", {inputs[0], number(0), number(6)});
      case SC_LAYER_LEAKY_RELU:
        return add("LeakyRelu", inputs, {{"alpha", Reals{layer.settings.slope}}});
      case SC_LAYER_SIGMOID:
        return add("Sigmoid", inputs);
      case SC_LAYER_HARD_SIGMOID:
        return hard_sigmoid(inputs[0]);
      case SC_LAYER_SILU:
        return add("Mul", {inputs[0], add("Sigmoid", inputs)});
      case SC_LAYER_HARD_SWISH:
        return add("Mul", {inputs[0], hard_sigmoid(inputs[0])});
      case SC_LAYER_GELU:
        return gelu(inputs[0]);
      case SC_LAYER_GRAPH:
        return add_graph(*layer.graph, inputs[0]);
      default:
        throw DataError("layer \"{}\" cannot be part of a graph", name_);
    }
  }

  OwnedGraph graph_;
  std::map<std::string, sc_tensor> tensors_;  // by PyTorch's names
  std::string name_;                          // of the layer being written
  int count_ = 0;
};

}  // namespace

bool is_onnx(const Path& path) {
  return within(path.string(), [&] {
    const MappedFile file(path);
    if (looks_like_safetensors(file.bytes()))
      return holds_just_a_graph(parse_safetensors(file.bytes()));
    // Writers put the version of the format, which is field 1, first.
    return lower_case(path.extension()) == ".onnx" ||
           (file.bytes().starts_with('\x08') && file.bytes().size() != kClassicFileBytes);
  });
}

OwnedGraph graph_of(Model model) {
  OwnedGraph graph =
      LayerWriter(model.description, std::move(model.weights)).write(model.description);
  const sc_tensor input = graph.view().inputs[0];
  const sc_tensor logits = graph.make_tensor("logits", SC_ELEMENT_FLOAT32,
                                             Sizes{input.shape[0], std::ssize(model.class_names)});
  graph.notes.declarations = {{input.name, {input, {"batch", "", "", ""}}},
                              {logits.name, {logits, {"batch", ""}}}};
  graph.notes.classes = std::move(model.class_names);
  return graph;
}

OnnxFile load_onnx(const Path& path) {
  return within(path.string(), [&] {
    const auto mapped = std::make_shared<MappedFile>(path);
    const std::string_view bytes = mapped->bytes();
    OnnxFile file = looks_like_safetensors(bytes) ? read_graph_checkpoint(parse_safetensors(bytes))
                                                  : OnnxFile{parse_onnx(bytes, path), bytes};
    file.storage = mapped;
    return file;
  });
}

OwnedGraph load_graph(const Path& path) {
  return is_onnx(path) ? load_onnx(path).graph : graph_of(load_model(path));
}

OwnedGraph parse_graph(std::string_view file) {
  if (looks_like_safetensors(file)) {
    const Safetensors contents = parse_safetensors(file);
    return holds_just_a_graph(contents) ? read_graph_checkpoint(contents).graph
                                        : graph_of(parse_model(file));
  }
  try {
    return parse_onnx(file);
  } catch (const DataError&) {
    // A model.dat has only its size to go by, and an ONNX file may have that too.
    if (file.size() != kClassicFileBytes) throw;
    return graph_of(parse_classic(file));
  }
}

}  // namespace specconv::io

#include "io/models/import/layers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "host/model/error.hpp"
#include "io/error.hpp"
#include "io/models/graph.hpp"
#include "io/models/import/curves.hpp"

namespace specconv::io {
namespace {

using Floats = std::vector<float>;
using Weights = std::map<std::string, std::pair<Sizes, Floats>>;

constexpr int kImage = -1;

// One of the graph's tensors: a layer's output, perhaps with its axes moved or flattened.
struct View {
  int layer;
  ImageShape shape;
  bool has_channels_last;
  bool is_private = true;  // nothing else reads that layer

  std::int64_t pixels() const { return shape.height * shape.width; }
};

// From [groups][rows][columns] to [groups][columns][rows].
Floats transposed(const Floats& from, std::int64_t rows, std::int64_t columns) {
  Floats to(from.size());
  for (std::int64_t i = 0; i < std::ssize(from); ++i) {
    const std::int64_t within = i % (rows * columns);
    to[i - within + within % columns * rows + within / columns] = from[i];
  }
  return to;
}

// Works back from the result, so only what that needs becomes a layer.
class Importer {
 public:
  Importer(const GraphFacts& facts, bool is_own_file) : facts_(facts), is_own_file_(is_own_file) {
    description_.input = facts.image();
    description_.standardize = false;
  }

  View finish(LooseModel& model) {
    const View result = view_of(facts_.result());
    if (result.layer == kImage) throw DataError("it has no layers");
    if (result.pixels() > 1) append(SC_LAYER_GLOBAL_AVERAGE_POOL, {result});
    model.description = description_;
    const auto kept = std::make_shared<Weights>(std::move(weights_));
    for (const auto& [name, tensor] : *kept) {
      const auto& [shape, values] = tensor;
      model.contents.tensors[name] = {
          "F32",
          shape,
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}};
    }
    model.storage = kept;
    return result;
  }

 private:
  [[noreturn]] static void refuse(const sc_node& node, std::string_view why = "") {
    throw DataError(
        "the command cannot train {} \"{}\"{}; docs/cli.md lists what it can, and torch.compile "
        "trains the rest",
        node.op, *node.name != '\0' ? node.name : node.outputs[0], why);
  }

  View view_of(const std::string& name) {
    if (const auto found = views_.find(name); found != views_.end()) return found->second;
    if (facts_.is_constant(name)) throw DataError("\"{}\" does not depend on the image", name);
    const sc_node* const node = facts_.producer(name);
    if (node == nullptr) return {kImage, facts_.image(), facts_.takes_channels_last()};
    if (++depth_ > 2 * SC_MAX_LAYERS) throw DataError("it has more than {} layers", SC_MAX_LAYERS);
    const std::optional<FoundActivation> activation = find_activation(facts_, name);
    const View view = activation ? add_activation(*activation) : translate(*node);
    --depth_;
    return views_[name] = view;
  }

  View operand(const std::string& name) {
    View view = view_of(name);
    view.is_private = view.is_private && facts_.readers(name) == 1;
    return view;
  }

  View translate(const sc_node& node) {
    const std::string_view op = node.op;
    if (op == "Conv") return add_conv(node);
    if (op == "MaxPool" || op == "AveragePool") return add_pooling(node);
    if (op == "Gemm" || op == "MatMul") return add_product(node);
    if (op == "BatchNormalization") return add_normalization(node, SC_LAYER_BATCH_NORM);
    if (op == "LayerNormalization") return add_normalization(node, SC_LAYER_LAYER_NORM);
    if (op == "Add" || op == "Sub" || op == "Mul" || op == "Div") return add_arithmetic(node);
    if (op == "Concat") return add_concatenation(node);
    if (op == "GlobalAveragePool" || op == "ReduceMean")
      return add_mean(node, operand(node.inputs[0]));
    if (op == "Transpose") return move_channels(node);
    for (const char* keeps_order :
         {"Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}) {
      if (op == keeps_order) return operand(node.inputs[0]);
    }
    // PyTorch's exporter spells a change of strides so.
    if (op == "Gather" &&
        product_of(facts_.shape(node.inputs[0])) == product_of(facts_.shape(node.outputs[0])) &&
        std::ranges::is_sorted(facts_.values(node.inputs[1])))
      return operand(node.inputs[0]);
    refuse(node);
  }

  // The result is shaped like the first input.
  View append(sc_layer_kind kind, std::initializer_list<View> inputs) {
    std::vector<Layer>& layers = description_.layers;
    if (layers.size() == SC_MAX_LAYERS)
      throw DataError("it has more than {} layers", SC_MAX_LAYERS);
    Layer layer;
    layer.settings.kind = kind;
    layer.name = fmt::format("{}_{}", layer.type(), layers.size());
    for (const View& input : inputs) {
      if (inputs.size() == 1 && input.layer + 1 == std::ssize(layers)) break;
      layer.inputs.push_back(input.layer == kImage ? "input" : layers[input.layer].name);
    }
    layers.push_back(std::move(layer));
    return {static_cast<int>(layers.size()) - 1, inputs.begin()->shape,
            inputs.begin()->has_channels_last};
  }

  sc_layer& settings_of(const View& view) { return description_.layers[view.layer].settings; }
  auto& tensor_of(const View& view, const char* role) {
    return weights_[description_.layers[view.layer].name + "." + role];
  }

  static bool has_input(const sc_node& node, int i) {
    return i < node.input_count && *node.inputs[i] != '\0';
  }

  // For each channel of the view. A single number repeats.
  Floats by_channel(const sc_node& node, int input, const View& view) const {
    Floats numbers = facts_.values(node.inputs[input]);
    if (numbers.size() == 1) numbers.resize(view.shape.channels, numbers[0]);
    if (std::ssize(numbers) != view.shape.channels)
      refuse(node, " with other than a number for each channel");
    return numbers;
  }

  void set_vector(const View& view, const char* role, Floats numbers) {
    tensor_of(view, role) = std::pair(Sizes{view.shape.channels}, std::move(numbers));
  }

  View add_activation(const FoundActivation& found) {
    const View view = append(found.kind, {view_of(found.input)});
    settings_of(view).slope = found.slope;
    return view;
  }

  View slide(const sc_node& node, sc_layer_kind kind, const Sizes& kernel) {
    if (kernel.size() != 2) refuse(node, " on other than two axes");
    const auto list = [&](const char* name, std::size_t count, std::int64_t otherwise) {
      Sizes given = integers_of(node, name);
      given.resize(count, otherwise);
      return given;
    };
    const Sizes strides = list("strides", 2, 1), dilations = list("dilations", 2, 1);
    Sizes pads = list("pads", 4, 0);
    const std::string source = absorb_padding(node.inputs[0], pads);
    const View input = operand(source);
    const Sizes& sizes = facts_.shape(source);
    if (input.has_channels_last && input.pixels() > 1) refuse(node, " with its channels last");
    if (ImageShape{sizes[1], sizes[2], sizes[3]} != input.shape)
      refuse(node, " after a change of shape");
    // The layer pads with values that never win, and a Pad with zeros, which may.
    if (kind == SC_LAYER_MAX_POOL && source != node.inputs[0] && !is_never_negative(input)) {
      refuse(node, " after a Pad of values that may be negative");
    }
    View view = append(kind, {input});
    const Sizes& result = facts_.shape(node.outputs[0]);
    view.shape = {result[1], result[2], result[3]};
    sc_layer& settings = settings_of(view);
    for (int axis = 0; axis < 2; ++axis) {
      // What the result's size needs, which covers auto_pad and ceil_mode.
      const std::int64_t needed = (result[2 + axis] - 1) * strides[axis] +
                                  (kernel[axis] - 1) * dilations[axis] + 1 -
                                  (axis == 0 ? input.shape.height : input.shape.width);
      if (const std::string_view rule = text_of(node, "auto_pad"); rule.starts_with("SAME")) {
        if (source != node.inputs[0]) refuse(node, " with auto_pad after a Pad");
        pads[axis] = (std::max<std::int64_t>(needed, 0) + (rule == "SAME_LOWER" ? 1 : 0)) / 2;
      }
      settings.kernel[axis] = kernel[axis];
      settings.stride[axis] = strides[axis];
      settings.dilation[axis] = dilations[axis];
      settings.padding[axis] = pads[axis];
      settings.extra_padding[axis] =
          std::max({pads[2 + axis], needed - pads[axis], pads[axis]}) - pads[axis];
      if (2 * pads[axis] + settings.extra_padding[axis] >= needed + strides[axis]) {
        refuse(node, " with more padding above than below, or on the left than on the right");
      }
    }
    return view;
  }

  bool is_never_negative(const View& view) {
    if (view.layer == kImage) return false;
    return settings_of(view).kind == SC_LAYER_RELU || settings_of(view).kind == SC_LAYER_RELU6;
  }

  // Returns what lies before any Pad.
  std::string absorb_padding(const std::string& name, Sizes& pads) const {
    const sc_node* const pad = facts_.producer(name);
    if (pad == nullptr || pad->op != std::string_view("Pad")) return name;
    const Sizes listed = integers_of(*pad, "pads");
    const Floats widths =
        has_input(*pad, 1) ? facts_.values(pad->inputs[1]) : Floats(listed.begin(), listed.end());
    const std::string_view mode = text_of(*pad, "mode");
    const Floats fill = has_input(*pad, 2) ? facts_.values(pad->inputs[2]) : Floats();
    if (widths.size() != 8 || !(mode.empty() || mode == "constant") || has_input(*pad, 3) ||
        number_of(*pad, "value", 0) != 0 || std::ranges::any_of(fill, std::identity())) {
      refuse(*pad, " but with zeros");
    }
    for (int i = 0; i < 4; ++i) pads[i] += static_cast<std::int64_t>(widths[i / 2 * 4 + 2 + i % 2]);
    return pad->inputs[0];
  }

  View add_kernels(const sc_node& node, const View& view, const Sizes& shape, Floats weights) {
    settings_of(view).outputs = shape[0];
    tensor_of(view, "weight") = {shape, std::move(weights)};
    if (has_input(node, 2)) set_vector(view, "bias", by_channel(node, 2, view));
    settings_of(view).flags = has_input(node, 2) ? 0 : SC_LAYER_NO_BIAS;
    return view;
  }

  View add_conv(const sc_node& node) {
    const Sizes& shape = facts_.shape(node.inputs[1]);
    const View view = slide(node, SC_LAYER_CONV, {shape.begin() + 2, shape.end()});
    settings_of(view).groups = static_cast<std::int64_t>(number_of(node, "group", 1));
    return add_kernels(node, view, shape, facts_.values(node.inputs[1]));
  }

  View add_pooling(const sc_node& node) {
    const Sizes kernel = integers_of(node, "kernel_shape");
    if (node.op == std::string_view("MaxPool")) return slide(node, SC_LAYER_MAX_POOL, kernel);
    const Sizes &from = facts_.shape(node.inputs[0]), &to = facts_.shape(node.outputs[0]);
    if (from == to && product_of(kernel) == 1) return operand(node.inputs[0]);
    const bool has_pads = std::ranges::any_of(integers_of(node, "pads"), std::identity()) ||
                          text_of(node, "auto_pad").starts_with("SAME");
    if (std::ranges::equal(kernel, std::span(from).subspan(2)) &&
        product_of(std::span(to).subspan(2)) == 1 && !has_pads) {
      return add_mean(node, operand(node.inputs[0]));
    }
    const View view = slide(node, SC_LAYER_AVERAGE_POOL, kernel);
    const sc_layer& settings = settings_of(view);
    if (has_pads && number_of(node, "count_include_pad", 0) == 0 &&
        settings.padding[0] + settings.padding[1] > 0) {
      refuse(node, " with padding that does not count");
    }
    if (settings.extra_padding[0] + settings.extra_padding[1] > 0)
      refuse(node, " with uneven padding");
    return view;
  }

  View add_mean(const sc_node& node, const View& input) {
    const Sizes& result = facts_.shape(node.outputs[0]);
    if (result.empty() || product_of(result) != result[0] * input.shape.channels) {
      refuse(node, " over other axes than height and width");
    }
    View view = append(SC_LAYER_GLOBAL_AVERAGE_POOL, {input});
    view.shape = {input.shape.channels, 1, 1};
    return view;
  }

  // On each pixel's channels, it is a convolution.
  View add_product(const sc_node& node) {
    const View input = operand(node.inputs[0]);
    Sizes shape = facts_.shape(node.inputs[1]);
    Floats weights = facts_.values(node.inputs[1]);
    if (shape.size() != 2 || weights.empty()) refuse(node, " without a matrix");
    if (number_of(node, "alpha", 1) != 1 || number_of(node, "beta", 1) != 1)
      refuse(node, " with factors");
    if (number_of(node, "transB", 0) == 0) {
      weights = transposed(weights, shape[0], shape[1]);
      std::swap(shape[0], shape[1]);
    }
    if (shape[1] == input.shape.bytes()) {
      View view = append(SC_LAYER_LINEAR, {input});
      view.shape = {shape[0], 1, 1};
      if (input.has_channels_last)
        weights = transposed(weights, input.pixels(), input.shape.channels);
      return add_kernels(node, view, shape, std::move(weights));
    }
    if (!input.has_channels_last) refuse(node, " along another axis than the channels");
    View view = append(SC_LAYER_CONV, {input});
    view.shape.channels = shape[0];
    for (int axis = 0; axis < 2; ++axis)
      settings_of(view).kernel[axis] = settings_of(view).stride[axis] = 1;
    return add_kernels(node, view, {shape[0], shape[1], 1, 1}, std::move(weights));
  }

  View add_normalization(const sc_node& node, sc_layer_kind kind) {
    const View view = append(kind, {operand(node.inputs[0])});
    settings_of(view).epsilon = number_of(node, "epsilon", 0);
    set_vector(view, "bias", Floats(view.shape.channels));
    int input = 0;
    for (const char* role : {"weight", "bias", "running_mean", "running_var"}) {
      if (has_input(node, ++input)) set_vector(view, role, by_channel(node, input, view));
    }
    return view;
  }

  View add_arithmetic(const sc_node& node) {
    const std::string_view op = node.op;
    const bool commutes = op == "Add" || op == "Mul";
    const int fixed = facts_.is_constant(node.inputs[1])   ? 1
                      : facts_.is_constant(node.inputs[0]) ? 0
                                                           : -1;
    // `convert` ends an image's standardisation with this.
    if (is_own_file_ && op == "Div" && fixed < 0) {
      description_.standardize = true;
      return {kImage, facts_.image(), false};
    }
    if (!commutes && fixed != 1) refuse(node, " of other than a constant");
    if (fixed < 0) {
      const View first = operand(node.inputs[0]), second = operand(node.inputs[1]);
      const auto kind = op == "Add" ? SC_LAYER_ADD : SC_LAYER_MULTIPLY;
      return first.pixels() < second.pixels() ? append(kind, {second, first})
                                              : append(kind, {first, second});
    }
    const View input = operand(node.inputs[1 - fixed]);
    Floats numbers = by_channel(node, fixed, input);
    for (float& number : numbers)
      number = op == "Sub" ? -number : op == "Div" ? 1 / number : number;
    return op == "Add" || op == "Sub" ? shift(input, numbers) : scale(input, numbers);
  }

  View scale(const View& input, Floats factors) {
    if (input.layer == kImage && input.is_private && std::ranges::min(factors) > 0) {
      for (std::size_t c = 0; c < factors.size(); ++c)
        description_.channel_levels.deviation[c] /= factors[c];
      return input;
    }
    constexpr float kEpsilon = 0x1p-16F;
    const View view = append(SC_LAYER_BATCH_NORM, {input});
    settings_of(view).flags = SC_LAYER_FIXED_STATISTICS;
    settings_of(view).epsilon = kEpsilon;
    set_vector(view, "bias", Floats(factors.size()));
    set_vector(view, "running_mean", Floats(factors.size()));
    set_vector(view, "running_var", Floats(factors.size(), 1 - kEpsilon));
    set_vector(view, "weight", std::move(factors));
    return view;
  }

  View shift(View view, const Floats& terms) {
    if (view.layer == kImage && view.is_private) {
      auto& [mean, deviation] = description_.channel_levels;
      for (std::size_t c = 0; c < terms.size(); ++c) mean[c] -= terms[c] * deviation[c];
      return view;
    }
    const bool has_room_for_bias =
        view.is_private && weights_.contains(description_.layers[view.layer].name + ".weight");
    if (!has_room_for_bias) view = scale(view, Floats(terms.size(), 1));
    settings_of(view).flags &= ~std::uint32_t{SC_LAYER_NO_BIAS};
    Floats bias = tensor_of(view, "bias").second;
    bias.resize(terms.size());
    std::ranges::transform(bias, terms, bias.begin(), std::plus());
    set_vector(view, "bias", std::move(bias));
    return view;
  }

  // Two at a time. In a DenseNet, each repeats the last but for one input.
  View add_concatenation(const sc_node& node) {
    View joined = view_of(node.inputs[0]);
    for (const char* name : std::span(node.inputs, node.input_count).subspan(1)) {
      const View next = view_of(name);
      const auto [place, is_new] = joined_.try_emplace({joined.layer, next.layer});
      if (is_new) {
        place->second = append(SC_LAYER_CONCAT, {joined, next});
        place->second.shape.channels += next.shape.channels;
      }
      joined = place->second;
    }
    joined.is_private = false;
    return joined;
  }

  View move_channels(const sc_node& node) {
    View view = operand(node.inputs[0]);
    const Sizes swap = view.has_channels_last ? Sizes{0, 3, 1, 2} : Sizes{0, 2, 3, 1};
    if (view.pixels() > 1 && integers_of(node, "perm") != swap)
      refuse(node, " of other axes than the channels");
    view.has_channels_last = !view.has_channels_last;
    return view;
  }

  const GraphFacts& facts_;
  bool is_own_file_;
  Description description_;
  Weights weights_;
  std::map<std::string, View> views_;
  std::map<std::pair<int, int>, View> joined_;
  int depth_ = 0;
};

// The importer takes the usual meaning of what it meets. A graph that means something else, such
// as a Reshape that shuffles channels, shows here.
void check_against_graph(const LooseModel& model, const GraphFacts& facts, const View& result) {
  const Network network(model.description, {.limits_classes = false});
  const Values weights = weights_from_tensors(model.contents, network);
  Floats found(network.info().class_count);
  sc_batch batch = SC_BATCH_INIT;
  batch.count = 1;
  batch.pixels = SC_PIXELS_REAL;
  batch.images = facts.probe().data();
  batch.logits = found.data();
  const sc_context context = network.context();
  sc_error error;
  check(sc_net_predict(network.get(), weights.data(), &batch, nullptr, &context, &error), error);

  Floats expected = facts.values(facts.result());
  expected.resize(found.size() * result.pixels());
  if (result.has_channels_last) expected = transposed(expected, result.pixels(), std::ssize(found));
  double gap = 0, size = 0;
  for (std::int64_t c = 0; c < std::ssize(found); ++c) {
    const auto first = expected.begin() + c * result.pixels();
    const double mean =
        std::reduce(first, first + result.pixels(), 0.0) / static_cast<double>(result.pixels());
    gap = std::hypot(gap, mean - found[c]);
    size = std::hypot(size, mean);
  }
  if (gap <= 2e-3 * size) return;
  throw DataError(
      "its nodes do something that the command's layers cannot; torch.compile trains any network");
}

std::string difference_of(const GraphFacts& facts, const View& result) {
  if (facts.graph().output_count > 1) return "it has several outputs";
  if (result.pixels() > 1) return "it gives a map, not a number for each class";
  if (result.shape.channels == 1) return "it gives one number, not one for each class";
  return "";
}

}  // namespace

ImportedOnnx import_onnx(const Path& path, ImageShape free_sizes) {
  host::OwnedGraph graph = load_graph(path);
  return within(path.string(), [&] {
    try {
      const GraphFacts facts(std::move(graph), free_sizes);
      const bool is_own = is_own_onnx(MappedFile(path).bytes());
      ImportedOnnx imported;
      const View result = Importer(facts, is_own).finish(imported.model);
      imported.model.description.name = path.stem();
      check_against_graph(imported.model, facts, result);
      const sc_graph& source = facts.graph();
      imported.pixels = is_own ? PixelWish{PixelWish::kUnit}
                               : pixel_wish(source, facts.input(), facts.takes_channels_last());
      imported.has_free_sizes = source.inputs[0].shape[2] < 0;
      imported.difference = !is_own && ending_of(source) == Ending::kSigmoids
                                ? "it ends in a sigmoid"
                                : difference_of(facts, result);
      imported.has_usual_interface = !facts.takes_channels_last() && !facts.drops_softmax() &&
                                     facts.shape(facts.result()).size() == 2;
      return imported;
    } catch (const host::ModelError& error) {
      throw DataError("{}", error.what());
    }
  });
}

}  // namespace specconv::io

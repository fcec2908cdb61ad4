#include "io/models/conventions.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "io/models/graph_draft.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

using NameViews = std::vector<std::string_view>;

// Calls visit(node, inputs) for each node that depends on the pixels, with its inputs that do.
template <class Visit>
void follow_pixels(const sc_graph& graph, const Visit& visit) {
  std::set<std::string_view> varying = {graph.inputs[0].name};
  for (const sc_node& node : std::span(graph.nodes, graph.node_count)) {
    NameViews inputs(node.inputs, node.inputs + node.input_count);
    std::erase_if(inputs,
                  [&](std::string_view name) { return name.empty() || !varying.contains(name); });
    if (inputs.empty() || node.output_count == 0 || is_one_of(node.op, {"Shape", "Size"})) continue;
    varying.insert(node.outputs, node.outputs + node.output_count);
    visit(node, inputs);
  }
}

// The last step of the arithmetic that the graph begins with, or null.
const sc_node* end_of_scaling(const sc_graph& graph) {
  const sc_node* last = nullptr;
  std::string_view image = graph.inputs[0].name;
  bool is_over = false;
  follow_pixels(graph, [&](const sc_node& node, const NameViews& inputs) {
    const bool scales = is_one_of(node.op, {"Add", "BatchNormalization", "Div", "Mul", "Sub"});
    is_over = is_over || inputs != NameViews{image} ||
              !(scales || only_moves_values(node.op) ||
                is_one_of(node.op, {"AveragePool", "Clip", "MaxPool", "Resize"}));
    if (is_over) return;
    image = node.outputs[0];
    if (scales) last = &node;
  });
  return last;
}

sc_graph cut_after(const sc_node& last, sc_graph graph) {
  graph.node_count = &last - graph.nodes + 1;
  graph.outputs = last.outputs;
  graph.output_count = 1;
  return graph;
}

// For the scaling (pixel - mean) * factor. A mean lies well within the pixels' range, and so does
// the deviation that a factor undoes.
PixelWish::Range range_for(double mean, double factor) {
  if (!(factor > 0)) return PixelWish::kUnclear;
  if (mean == 0) {
    return factor < 0.01  ? PixelWish::kBytes
           : factor > 100 ? PixelWish::kUnit
                          : PixelWish::kUnclear;
  }
  if (mean > 0 && mean < 1 && factor > 0.99) return PixelWish::kUnit;
  return mean > 8 && mean < 255 && factor < 1.01 ? PixelWish::kBytes : PixelWish::kUnclear;
}

// torchvision's GoogLeNet and Inception, under transform_input, turn ImageNet's levels into -1
// to 1.
bool undoes_imagenet(double offset, double factor, std::size_t channel) {
  const auto& [mean, deviation] = kImageNetLevels;
  return channel < 3 &&
         std::hypot(offset - (2 * mean[channel] - 1), factor - 2 * deviation[channel]) < 1e-4;
}

// The operator on real numbers that a quantised one stands for.
std::string_view real_form_of(std::string_view op) {
  constexpr std::string_view kContributed = "com.microsoft.QLinear";
  if (op.starts_with(kContributed)) return op.substr(kContributed.size());
  return op.ends_with("uantizeLinear") ? "Identity" : op;
}

}  // namespace

bool only_reshapes(std::string_view op) {
  return is_one_of(op,
                   {"Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"});
}

bool only_moves_values(std::string_view op) {
  return only_reshapes(op) || is_one_of(op, {"Gather", "Slice", "Transpose"});
}

ChannelLevels PixelWish::levels() const {
  ChannelLevels levels = range == kImageNet ? kImageNetLevels : ChannelLevels();
  if (range == kBytes) levels.deviation.fill(1.0 / 255);
  return levels;
}

PixelWish pixel_wish(const sc_graph& graph, sc_tensor input, bool has_channels_last) {
  const sc_node* const last = end_of_scaling(graph);
  if (last == nullptr) return {};
  const sc_graph scaling = cut_after(*last, graph);
  host::Model model(&scaling, nullptr);
  const std::int64_t channels = input.shape[has_channels_last ? 3 : 1];
  // What the scaling makes of an image of one colour.
  const auto scale = [&](std::array<double, 3> colour) {
    std::vector<float> pixels(element_count(input));
    const std::int64_t run = has_channels_last ? 1 : input.shape[2] * input.shape[3];
    for (std::int64_t i = 0; i < std::ssize(pixels); ++i) {
      pixels[i] = static_cast<float>(colour[i / run % channels]);
    }
    return only_output(model, input, pixels.data());
  };
  const std::vector<float> black = scale({0, 0, 0}), one = scale({1, 1, 1});
  std::set<PixelWish::Range> ranges;
  for (std::size_t i = 0; i < black.size(); ++i) {
    const double factor = double{one[i]} - black[i];
    // A batch normalisation that hardly scales may have trained on pixels that were standardised.
    const bool may_be_learnt =
        last->op == std::string_view("BatchNormalization") && factor > 0.1 && factor < 2.5;
    const std::size_t channel = i / (input.shape[2] * input.shape[3]);
    ranges.insert(may_be_learnt ? PixelWish::kUnsaid
                  : input.shape[1] == 3 && undoes_imagenet(black[i], factor, channel)
                      ? PixelWish::kImageNet
                      : range_for(-black[i] / factor, factor));
  }
  PixelWish wish{ranges.size() == 1 ? *ranges.begin() : PixelWish::kUnclear};
  if (!wish.is_known() || wish.range == PixelWish::kImageNet) return wish;
  // A graph that takes off ImageNet's mean in reverse order has its channels in that order.
  const double white = wish.range == PixelWish::kBytes ? 255 : 1;
  const auto [red, green, blue] = kImageNetLevels.mean;
  const double slack = 0.01 * white * (one[0] - black[0]);
  wish.is_blue_first =
      channels == 3 && std::ranges::all_of(scale({white * blue, white * green, white * red}),
                                           [&](float value) { return std::abs(value) < slack; });
  return wish;
}

Ending ending_of(const sc_graph& graph, std::int64_t output) {
  std::map<std::string_view, Ending> endings;  // those that are absent are logits
  std::map<std::string_view, std::string_view> makers;
  follow_pixels(graph, [&](const sc_node& node, const NameViews& inputs) {
    const std::string_view op = makers[node.outputs[0]] = real_form_of(node.op);
    const Ending first = endings[inputs[0]];
    // Probabilities stay so when they are scaled, clipped, taken from 1, or pooled over crops or
    // networks.
    const bool keeps = only_moves_values(op) ||
                       is_one_of(op, {"Add", "AveragePool", "Clip", "Concat", "Div", "Expand",
                                      "GlobalAveragePool", "Max", "Mean", "Min", "Mul", "ReduceMax",
                                      "ReduceMean", "ReduceSum", "Sum"}) ||
                       (op == "Sub" && inputs.size() == 1);
    const bool spells_softmax =
        (op == "Exp" && makers[inputs[0]] == "LogSoftmax") ||
        (op == "Div" && makers[inputs[0]] == "Exp" && makers[inputs.back()] == "ReduceSum");
    Ending& ending = endings[node.outputs[0]];
    if (op == "Softmax" || spells_softmax) {
      ending = Ending::kSoftmax;
    } else if (op == "Sigmoid" || op == "HardSigmoid") {
      ending = Ending::kSigmoids;
    } else if (keeps &&
               std::ranges::all_of(inputs, [&](auto name) { return endings[name] == first; })) {
      ending = first;
    }
  });
  return endings[graph.outputs[output]];
}

}  // namespace specconv::io

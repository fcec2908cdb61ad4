#include "image_graph.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "first_model.hpp"
#include "graphs.hpp"
#include "io/limits.hpp"
#include "io/models/graph_weights.hpp"
#include "io/text.hpp"
#include "ops/onnx/flat_form.hpp"
#include "sample_mixing.hpp"

namespace specconv::cli {
namespace {

using io::is_one_of;
using io::Names;
using io::only_reshapes;
using io::Sizes;

constexpr const char* kLayerName = "network";

// What may stand between a network's last weights and its output, beside constants.
bool may_follow_head(std::string_view op) {
  return only_reshapes(op) ||
         is_one_of(op, {"Add", "AveragePool", "Div", "GlobalAveragePool", "LogSoftmax", "Mul",
                        "ReduceMean", "Sigmoid", "Softmax", "Sub", "Transpose"});
}

bool counts_up(std::span<const std::int64_t> indices) {
  std::int64_t next = 0;
  return std::ranges::all_of(indices, [&](std::int64_t index) { return index == next++; });
}

// An earlier conversion put the layer's name before those of the weights.
void drop_layer_prefix(io::GraphDraft& graph) {
  const std::string prefix = std::string(kLayerName) + ".";
  std::map<std::string, std::string> renamed;
  for (const auto& [name, constant] : std::exchange(graph.constants, {})) {
    std::string bare = name;
    while (bare.starts_with(prefix) && bare != prefix) bare.erase(0, prefix.size());
    graph.constants[renamed[name] = bare == name ? name : graph.new_name(bare)] = constant;
  }
  for (io::GraphDraft::Node& node : graph.nodes) {
    for (std::string& name : node.inputs) name = renamed.contains(name) ? renamed[name] : name;
  }
}

}  // namespace

ImageGraph::ImageGraph(host::OwnedGraph graph, const io::ImageShape& sizes, bool is_ours)
    : graph_(std::move(graph)), former_ends_(make_ends_plain(graph_)), input_(graph_.inputs[0]) {
  const sc_tensor declared = input_;
  has_channels_last_ = has_channels_last(declared);
  has_free_sizes_ = image_shape(declared).height < 0 || image_shape(declared).width < 0;
  const sc_tensor wanted = with_sizes(with_free_sizes(declared, {3, 224, 224}), sizes);
  image_ = checked_image_shape(wanted);
  input_ = with_free_sizes(declared, {image_.channels, image_.height, image_.width});
  if (const std::int64_t channels = image_shape(input_).channels; channels != image_.channels)
    throw io::DataError("it takes {} images; leave out --channels",
                        channels == 1 ? "grey" : "colour");
  is_resized_ = checked_image_shape(input_) != image_;

  if (is_ours) drop_layer_prefix(graph_);
  graph_.take_branches(input_);
  const host::OwnedGraph plain = graph_.finish();
  const sc_graph view = plain.view();
  pixels_ = is_ours ? io::PixelWish{io::PixelWish::kUnit} : former_ends_.pixel_wish(view, input_);
  ending_ = is_ours ? io::Ending::kLogits : io::ending_of(view);
  graph_.fold_constants();
  find_shapes();
}

void ImageGraph::find_shapes() {
  const io::NameSet varying = graph_.varying();
  io::GraphDraft exposed = graph_;
  exposed.outputs.clear();
  for (std::size_t i = 0; i < graph_.nodes.size(); ++i) {
    for (const std::string& name : graph_.nodes[i].outputs) {
      if (name.empty() || !varying.contains(name)) continue;
      exposed.outputs.push_back(name);
      producers_[name] = i;
    }
  }
  if (exposed.outputs.empty()) throw io::DataError("it does nothing with its input");
  host::Model model = for_few_runs(exposed);
  const auto plan = model.plan_for(&input_);
  for (std::int64_t i = 0; i < std::ssize(exposed.outputs); ++i)
    shapes_[exposed.outputs[i]] = io::shape_of(plan->output(i));
  shapes_[input_.name] = io::shape_of(input_);
}

const ImageGraph::Node* ImageGraph::producer(const std::string& name) const {
  return producers_.contains(name) ? &graph_.nodes[producers_.at(name)] : nullptr;
}

Names ImageGraph::varying_inputs(const Node& node) const {
  Names inputs = node.inputs;
  std::erase_if(inputs, [&](const std::string& name) { return !shapes_.contains(name); });
  return inputs;
}

bool ImageGraph::is_classifier() const {
  if (graph_.outputs.size() > 1 || !shapes_.contains(graph_.outputs[0])) return false;
  const std::int64_t classes = classes_in(shape(graph_.outputs[0]), batch());
  return classes > 1 && classes <= io::kMaxClasses && ending_ != io::Ending::kSigmoids;
}

bool ImageGraph::has_usual_interface() const {
  const Node* const last = producer(graph_.outputs[0]);
  return former_ends_.were_plain && !has_channels_last_ && ending_ == io::Ending::kLogits &&
         last->op != "LogSoftmax" && shape(graph_.outputs[0]).size() == 2;
}

// Whether a map's last axis has its features, as the nearest node before it that cares shows.
bool ImageGraph::has_features_last(std::string map) const {
  for (const Node* node; (node = producer(map)) != nullptr; map = varying_inputs(*node)[0]) {
    if (node->op == "Transpose") return node->integer("perm", 0, 1) == 2;
    if (is_one_of(node->op, {"LayerNormalization", "MatMul"})) return true;
    if (node->op.starts_with("Conv") || node->op.ends_with("Pool")) return false;
  }
  return has_channels_last_;
}

void ImageGraph::end_in_rows(const std::string& name, bool is_pooled) {
  const Sizes sizes = shape(name);
  std::string last = name;
  if (is_pooled && sizes.size() > 2) {
    if (has_features_last(name)) {
      Sizes order = {0, std::ssize(sizes) - 1};
      for (std::int64_t axis = 1; axis + 1 < std::ssize(sizes); ++axis) order.push_back(axis);
      last = graph_.add_node("Transpose", {last}, {{"perm", order}});
    }
    last = graph_.add_node("GlobalAveragePool", {last});
  }
  if (sizes.size() > 1 && sizes[0] == batch()) {
    graph_.outputs = {graph_.add_node("Flatten", {last})};
  } else {  // the batch's axis was squeezed away, or merged with another
    const std::int64_t count =
        std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
    graph_.outputs = {
        graph_.add_node("Reshape", {name, graph_.add_integers({-1, count / batch()})})};
  }
}

void ImageGraph::end_in_logits() {
  const std::string output = graph_.outputs[0];
  const Node* node = producer(output);
  while (node != nullptr && only_reshapes(node->op)) node = producer(node->inputs[0]);
  if (node != nullptr && is_one_of(node->op, {"LogSoftmax", "Softmax"})) {
    const std::string logits = node->inputs[0];
    const Sizes& sizes = shape(logits);
    const std::int64_t axis =
        node->integer("axis", node->integer(onnx::kOwnOpset, graph_.opset) < 13 ? 1 : -1);
    const bool is_over_classes = sizes.size() > 1 && sizes[(axis + sizes.size()) % sizes.size()] ==
                                                         classes_in(sizes, batch());
    if (is_over_classes) return end_in_rows(logits);
  }
  end_in_rows(output);
  if (ending_ != io::Ending::kSoftmax) return;
  // Probabilities that were clipped or averaged after their softmax.
  const std::string least = graph_.new_name("least");
  graph_.constants[least] = graph_.storage.make_tensor(
      least, SC_ELEMENT_FLOAT32, Sizes(), &graph_.storage.keep(std::numeric_limits<float>::min()));
  graph_.outputs = {graph_.add_node("Log", {graph_.add_node("Max", {graph_.outputs[0], least})})};
}

std::int64_t ImageGraph::take_off_head() {
  // The first output that is a vector. Of maps alone, the last, which a backbone makes its deepest.
  std::string output;
  for (const std::string& name : graph_.outputs) {
    if (shapes_.contains(name) && (output.empty() || classes_in(shape(output), batch()) == 0))
      output = name;
  }
  if (output.empty()) throw io::DataError("its outputs do not depend on the image");
  const bool gives_probabilities = output == graph_.outputs[0] && ending_ != io::Ending::kLogits;
  for (const Node* node = producer(output); node != nullptr;) {
    const Names inputs = varying_inputs(*node);
    if (is_one_of(node->op, {"Conv", "Gemm", "MatMul"}) && inputs == Names{node->inputs[0]}) {
      const std::int64_t outputs = classes_in(shape(output), batch());
      end_in_rows(inputs[0], classes_in(shape(node->outputs[0]), batch()) == 0);
      return outputs;
    }
    if (!gives_probabilities && (inputs.size() > 1 || !may_follow_head(node->op))) break;
    node = producer(inputs[0]);
  }
  end_in_rows(output, classes_in(shape(output), batch()) == 0);
  return 0;
}

// The sizes for a Reshape that does this node's work on any number of images and, if the layer is
// to take another size, on any height and width. Empty if the node is no Reshape to constant sizes.
std::string ImageGraph::free_sizes_for(const Node& node, io::GraphDraft& freed) const {
  const auto found =
      node.inputs.size() > 1 ? freed.constants.find(node.inputs[1]) : freed.constants.end();
  if (found == freed.constants.end() || found->second.type != SC_ELEMENT_INT64) return "";
  const std::span given(static_cast<const std::int64_t*>(found->second.data),
                        io::element_count(found->second));
  const Sizes& from = shape(node.inputs[0]);
  Sizes sizes = shape(node.outputs[0]);
  // PyTorch's exporter spells a change of strides as a Gather of every element, in order.
  const bool copies = node.op == "Gather" && from == Sizes{std::ssize(given)} && counts_up(given);
  if (sizes.empty() || (node.op != "Reshape" && !copies)) return "";

  const bool keeps_samples = from.size() > 1 && from[0] == sizes[0];
  const bool keeps_image = is_resized_ && sizes.size() > 3 && from.size() > 3 &&
                           std::equal(sizes.end() - 2, sizes.end(), from.end() - 2);
  // 0 copies the input's size on that axis, and -1 takes what is left.
  sizes[0] = keeps_samples ? 0 : -1;
  for (std::size_t i = 1; keeps_samples && i < sizes.size(); ++i) {
    if (given[i] <= 0 || sizes.size() == 2) sizes[i] = given[i] == 0 ? 0 : -1;
  }
  if (!keeps_image) return freed.add_integers(sizes);
  const std::string axes = freed.add_integers({std::ssize(from) - 2, std::ssize(from) - 1});
  const std::string image =
      freed.add_node("Gather", {freed.add_node("Shape", {node.inputs[0]}), axes});
  const std::string rest = freed.add_integers({sizes.begin(), sizes.end() - 2});
  return freed.add_node("Concat", {rest, image}, {{"axis", Sizes{0}}});
}

// Exporters write the sizes of their example into the graph. This takes them out.
io::GraphDraft ImageGraph::with_free_batch() const {
  io::GraphDraft freed = graph_;
  freed.inputs[0].shape[0] = -1;
  for (Node node : std::exchange(freed.nodes, {})) {
    if (shapes_.contains(node.outputs[0]) && shapes_.contains(node.inputs[0])) {
      if (const std::string sizes = free_sizes_for(node, freed); !sizes.empty())
        node = {"Reshape", node.name, {node.inputs[0], sizes}, node.outputs};
      if (is_resized_ && node.op == "AveragePool" &&
          classes_in(shape(node.outputs[0]), batch()) > 0)
        node = {"GlobalAveragePool", node.name, node.inputs, node.outputs};
    }
    freed.nodes.push_back(std::move(node));
  }
  return freed;
}

// Whether two batches at once get what the untouched graph gives for each.
bool ImageGraph::answers_alike(const io::GraphDraft& freed) const {
  const std::int64_t count = io::element_count(input_);
  const float white = pixels_.range == io::PixelWish::kBytes ? 255 : 1;
  // Noise that grows brighter from first to last, so that the images differ even when averaged.
  std::minstd_rand generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): equal runs give equal files
  std::vector<float> pixels(2 * count);
  for (std::int64_t i = 0; i < 2 * count; ++i) {
    const float height = static_cast<float>(i) / static_cast<float>(2 * count);
    pixels[i] = white * height * std::uniform_real_distribution<float>()(generator);
  }
  host::Model untouched = for_few_runs(graph_);
  std::vector<float> expected = io::only_output(untouched, input_, pixels.data());
  if (expected.empty()) throw io::DataError("its output is not float32");
  std::ranges::copy(io::only_output(untouched, input_, &pixels[count]),
                    std::back_inserter(expected));
  sc_tensor both = input_;
  both.shape[0] *= 2;
  try {
    host::Model model = for_few_runs(freed);
    const std::vector<float> found = io::only_output(model, both, pixels.data());
    if (found.size() != expected.size()) return false;
    // A Squeeze may treat a single image differently.
    for (sc_tensor input = input_; const std::int64_t images : {std::int64_t{1}, both.shape[0]}) {
      input.shape[0] = images;
      if (model.plan_for(&input)->output(0).shape[0] != images) return false;
    }
    if (!keeps_halves_apart(freed, both, pixels)) return false;
    double gap = 0, size = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
      gap = std::hypot(gap, found[i] - expected[i]);
      size = std::hypot(size, expected[i]);
    }
    return gap <= 1e-4 * size;
  } catch (const host::ModelError&) {
    return false;  // its shapes do not fit
  }
}

io::LooseModel ImageGraph::as_layer(const LevelOptions& levels) {
  former_ends_.check(levels);
  io::GraphDraft freed = with_free_batch();
  const bool is_free = answers_alike(freed);
  if (is_free) graph_ = std::move(freed);

  // These nodes go in front, so the last to run is added first.
  std::string image = input_.name;
  const auto prepend = [&](Node node) {
    node.outputs = {std::exchange(image, graph_.new_name("image"))};
    node.inputs.insert(node.inputs.begin(), image);
    graph_.nodes.insert(graph_.nodes.begin(), std::move(node));
  };
  if (has_channels_last_)
    prepend({"Transpose", "channels last", {}, {}, {{"perm", Sizes{0, 2, 3, 1}}}});
  if (pixels_.is_blue_first && levels == LevelOptions())
    prepend({"Gather", "blue first", {graph_.add_integers({2, 1, 0})}, {}, {{"axis", Sizes{1}}}});
  const Sizes sizes = {is_free ? -1 : batch(), image_shape(input_).channels, -1, -1};
  graph_.inputs = {graph_.storage.make_tensor(image, SC_ELEMENT_FLOAT32, sizes)};

  const auto split = std::make_shared<io::SplitGraph>(
      io::weights_as_inputs(graph_.finish(), io::WeightsFor::kTraining));
  io::LooseModel model{{}, {}, split};
  model.description.input = image_;
  model.description.standardize = false;
  model.description.channel_levels = pixels_.levels();
  replace_levels(levels, model.description);
  io::Layer& layer = model.description.layers.emplace_back();
  layer.name = kLayerName;
  layer.settings.kind = SC_LAYER_GRAPH;
  layer.graph = {split, &split->graph};
  for (sc_tensor weight : split->weights) {
    // sc_tensor_info has four axes at most, and merges any others into the last.
    for (; weight.rank > 4; --weight.rank)
      weight.shape[weight.rank - 2] *= weight.shape[weight.rank - 1];
    model.contents.tensors[layer.name + "." + weight.name] = io::stored(weight);
  }
  return model;
}

}  // namespace specconv::cli

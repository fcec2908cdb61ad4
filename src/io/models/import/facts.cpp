#include "io/models/import/facts.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/random.hpp"
#include "host/model/model.hpp"
#include "io/error.hpp"
#include "io/limits.hpp"

namespace specconv::io {
namespace {

sc_attribute attribute_of(const sc_node& node, std::string_view name) {
  for (const sc_attribute& attribute : std::span(node.attributes, node.attribute_count)) {
    if (attribute.name == name) return attribute;
  }
  return SC_ATTRIBUTE_INIT;
}

template <class Stored>
std::vector<float> as_floats(const void* data, std::int64_t count) {
  return {static_cast<const Stored*>(data), static_cast<const Stored*>(data) + count};
}

}  // namespace

std::int64_t product_of(std::span<const std::int64_t> sizes) {
  return std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

Sizes integers_of(const sc_node& node, std::string_view name) {
  const sc_attribute found = attribute_of(node, name);
  return found.ints != nullptr ? Sizes(found.ints, found.ints + found.count) : Sizes();
}

double number_of(const sc_node& node, std::string_view name, double otherwise) {
  const sc_attribute found = attribute_of(node, name);
  if (found.count < 1) return otherwise;
  return found.reals != nullptr ? found.reals[0] : static_cast<double>(found.ints[0]);
}

std::string_view text_of(const sc_node& node, std::string_view name) {
  const char* const text = attribute_of(node, name).text;
  return text != nullptr ? text : "";
}

GraphFacts::GraphFacts(host::OwnedGraph graph, ImageShape free_sizes)
    : owned_(std::move(graph)), graph_(owned_.view()) {
  const host::Model trial(&graph_, nullptr);  // refuses a graph that could never run
  read_input(free_sizes);
  trace_nodes();
  std::vector<const char*> all = {graph_.outputs[0]}, valued;
  for (const sc_node& node : std::span(graph_.nodes, graph_.node_count)) {
    if (node.output_count == 0 || *node.outputs[0] == '\0') continue;
    all.push_back(node.outputs[0]);
    if (is_constant(all.back())) valued.push_back(all.back());
  }
  observe(all, false);

  const std::set<std::string_view> endings = {"Identity", "LogSoftmax", "Softmax"};
  result_ = graph_.outputs[0];
  while (producer(result_) != nullptr && endings.contains(producer(result_)->op)) {
    drops_softmax_ = drops_softmax_ || producer(result_)->op != std::string_view("Identity");
    result_ = producer(result_)->inputs[0];
  }
  valued.push_back(result_.c_str());
  observe(valued, true);
}

const sc_node* GraphFacts::producer(const std::string& name) const {
  const auto found = producers_.find(name);
  return found != producers_.end() ? found->second : nullptr;
}

const GraphFacts::Tensor& GraphFacts::tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found != tensors_.end()) return found->second;
  throw DataError("\"{}\" is not a node's first output", name);
}

std::vector<float> GraphFacts::values(const std::string& name) const {
  const auto& [shape, type, data] = tensor(name);
  if (data == nullptr) throw DataError("\"{}\" depends on the image, and must not", name);
  if (type == SC_ELEMENT_FLOAT32) return as_floats<float>(data, product_of(shape));
  if (type == SC_ELEMENT_INT64) return as_floats<std::int64_t>(data, product_of(shape));
  throw DataError("\"{}\" is neither float32 nor int64", name);
}

void GraphFacts::read_input(ImageShape free_sizes) {
  if (graph_.input_count != 1 || graph_.inputs[0].rank != 4 ||
      graph_.inputs[0].type != SC_ELEMENT_FLOAT32) {
    throw DataError(
        "it does not take one batch of float32 images; `specconv info` lists its inputs");
  }
  input_ = graph_.inputs[0];
  const auto are_channels = [](std::int64_t size) { return size == 1 || size == 3; };
  takes_channels_last_ = !are_channels(input_.shape[1]) && are_channels(input_.shape[3]);
  const auto settle = [&](int axis, std::int64_t otherwise) {
    return input_.shape[axis] = input_.shape[axis] < 0 ? otherwise : input_.shape[axis];
  };
  const int rows = takes_channels_last_ ? 1 : 2;
  image_ = {settle(takes_channels_last_ ? 3 : 1, free_sizes.channels),
            settle(rows, free_sizes.height), settle(rows + 1, free_sizes.width)};
  if (settle(0, 1) < 1 || !are_channels(image_.channels) ||
      std::max(image_.height, image_.width) > kMaxInputSide || image_.bytes() == 0) {
    throw DataError("its input is not grey or colour images of up to {} pixels a side",
                    kMaxInputSide);
  }
  tensors_[input_.name] = {{input_.shape, input_.shape + 4}, input_.type, nullptr};
}

void GraphFacts::trace_nodes() {
  for (const sc_tensor& given : std::span(graph_.constants, graph_.constant_count)) {
    tensors_[given.name] = {{given.shape, given.shape + given.rank}, given.type, given.data};
  }
  varying_.insert(input_.name);
  for (const sc_node& node : std::span(graph_.nodes, graph_.node_count)) {
    if (node.op == std::string_view("Shape") || node.op == std::string_view("Size")) continue;
    bool varies = false;
    for (const char* input : std::span(node.inputs, node.input_count)) {
      ++readers_[input];
      varies = varies || !is_constant(input);
    }
    for (const char* output : std::span(node.outputs, varies ? node.output_count : 0)) {
      if (*output == '\0') continue;
      varying_.insert(output);
      producers_[output] = &node;
    }
  }
}

void GraphFacts::observe(const std::vector<const char*>& names, bool needs_values) {
  sc_graph exposed = graph_;
  exposed.outputs = names.data();
  exposed.output_count = std::ssize(names);
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.prepared_cap_bytes = 0;
  host::Model model(&exposed, &options);
  const auto plan = model.plan_for(&input_);
  std::vector<void*> outputs;
  for (const char* name : names) {
    const sc_tensor output = plan->output(std::ssize(outputs));
    const Sizes shape(output.shape, output.shape + output.rank);
    const std::size_t bytes = needs_values ? product_of(shape) * sc_element_bytes(output.type) : 0;
    outputs.push_back(owned_.keep(std::vector<std::byte>(bytes)).data());
    tensors_[name] = {shape, output.type, outputs.back()};
  }
  if (!needs_values) return;
  const std::vector<float> batch = make_batch();
  sc_tensor given = input_;
  given.data = batch.data();
  model.run(*plan, &given, outputs.data());
}

// Noise on a slope, so that an image that is turned or shifted gives other results.
std::vector<float> GraphFacts::make_batch() {
  const std::int64_t count = image_.bytes(), pixels = count / image_.channels;
  Random random(0, Purpose::kWeights, 0);
  std::vector<float> batch(input_.shape[0] * count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double slope = static_cast<double>(i % pixels) / static_cast<double>(pixels);
    probe_.push_back(static_cast<float>((1 + random.symmetric()) / 4 + slope / 2));
    batch[takes_channels_last_ ? i % pixels * image_.channels + i / pixels : i] = probe_.back();
  }
  return batch;
}

}  // namespace specconv::io

#include "io/models/graph_weights.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/element.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

using Node = GraphDraft::Node;

bool is_learnt(const Node& node) {
  return node.op.ends_with("Normalization") ||
         is_one_of(node.op, {"Conv", "ConvTranspose", "Gemm", "GRU", "LSTM", "MatMul", "PRelu",
                             "QLinearConv"});
}

// Whether a plan needs the values of this input of the node.
bool is_setting(const Node& node, std::size_t input) {
  // Scales must be constants, or a quantised layer would lose its integer form. Only those of a
  // convolution's weights need not, and a checkpoint must have some tensor.
  if (node.op == "QLinearConv" && input == 4) return false;
  for (const char* word : {"uantizeLinear", "QLinear", "QGemm"}) {
    if (node.op.find(word) != std::string::npos) return true;
  }
  if (node.op == "Cast") {
    const std::int64_t type = node.integer("to", 0);
    return type != SC_ELEMENT_FLOAT32 && type != SC_ELEMENT_FLOAT64;
  }
  return is_one_of(node.op, {"Equal", "Greater", "GreaterOrEqual", "If", "Less", "LessOrEqual",
                             "Range", "Where"}) ||
         (input > 0 && is_one_of(node.op, {"CastLike", "Clip", "Dropout", "Pad", "Resize",
                                           "Upsample", "specconv.Interpolate"}));
}

class WeightFinder {
 public:
  WeightFinder(const GraphDraft& graph, WeightsFor purpose)
      : graph_(graph), trains_(purpose == WeightsFor::kTraining), varying_(graph.varying()) {
    for (const Node& node : graph.nodes) {
      if (is_learnt(node) || has_any(features_, node.inputs))
        features_.insert(node.outputs.begin(), node.outputs.end());
    }
    for (auto last = graph.nodes.rbegin(); last != graph.nodes.rend(); ++last) {
      const Node& node = *last;
      if (is_one_of(node.op, {"Shape", "Size"})) continue;
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (!varying_.contains(node.inputs[i]) && is_needed_to_plan(node, i))
          settings_.insert(node.inputs[i]);
      }
    }
  }

  bool is_weight(const Node& node, std::size_t input) const {
    const auto found = graph_.constants.find(node.inputs[input]);
    if (found == graph_.constants.end() || found->second.type != SC_ELEMENT_FLOAT32 ||
        is_needed_to_plan(node, input))
      return false;
    const std::int64_t count = element_count(found->second);
    if (is_learnt(node)) return count > 0;
    const std::span values(static_cast<const float*>(found->second.data), count);
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
      return false;  // a mask
    const bool reads_pixels = has_any(varying_, node.inputs) && !has_any(features_, node.inputs);
    if (!trains_) return count > (reads_pixels ? 3 : 1);
    // A step could take a divisor through zero.
    return count > 1 && !reads_pixels && node.op != "Pow" && !(node.op == "Div" && input == 1);
  }

 private:
  static bool has_any(const NameSet& set, const Names& names) {
    return std::ranges::any_of(
        names, [&](const auto& name) { return !name.empty() && set.contains(name); });
  }

  bool is_needed_to_plan(const Node& node, std::size_t input) const {
    return is_setting(node, input) || has_any(settings_, node.outputs);
  }

  const GraphDraft& graph_;
  bool trains_;
  NameSet varying_;
  NameSet features_;  // tensors that come after a learnt node
  NameSet settings_;  // tensors whose values a plan needs
};

}  // namespace

SplitGraph weights_as_inputs(host::OwnedGraph graph, WeightsFor purpose) {
  GraphDraft draft(std::move(graph));
  draft.fold_constants();
  // Weights are float32, so one of 16 bits is read through a Cast.
  std::map<std::string, sc_tensor> narrow;
  for (auto& [name, constant] : draft.constants) {
    if (!is_half(constant.type)) continue;
    narrow[name] = std::exchange(constant, converted(constant, SC_ELEMENT_FLOAT32, draft.storage));
  }
  std::vector<Node> casts;
  const WeightFinder finder(draft, purpose);
  std::vector<std::string*> uses;
  NameSet taken(draft.outputs.begin(), draft.outputs.end());
  for (Node& node : draft.nodes) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (finder.is_weight(node, i)) {
        uses.push_back(&node.inputs[i]);
      } else {
        taken.insert(node.inputs[i]);
      }
    }
  }
  SplitGraph split;
  std::map<std::string, std::string> renamed;
  for (std::string* const use : uses) {
    std::string& name = renamed[*use];
    if (name.empty() || purpose == WeightsFor::kTraining) {
      name = valid_utf8(*use);  // as a checkpoint's header must be
      if (name != *use || !taken.insert(name).second) name = draft.new_name(name);
      const sc_tensor& constant = draft.constants.at(*use);
      draft.inputs.push_back(draft.storage.make_tensor(name, constant.type, shape_of(constant)));
      split.weights.emplace_back(draft.inputs.back()).data = constant.data;
      if (const auto original = narrow.find(*use); original != narrow.end()) {
        const std::string wide = std::exchange(name, draft.new_name(name));
        casts.push_back({"Cast", "", {wide}, {name}, {{"to", Sizes{original->second.type}}}});
      }
    }
    *use = name;
  }
  draft.nodes.insert(draft.nodes.begin(), casts.begin(), casts.end());
  for (const auto& [name, original] : narrow) draft.constants[name] = original;
  for (const sc_tensor& weight : split.weights) draft.constants.erase(weight.name);
  split.graph = draft.finish();
  return split;
}

}  // namespace specconv::io

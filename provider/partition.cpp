#include "partition.hpp"

#include <specconv/host.h>

#include <numeric>
#include <set>

#include "host/model/error.hpp"
#include "host/model/model.hpp"
#include "ops/onnx/lowering.hpp"

namespace specconv::provider {
namespace {

const onnx::Lowering* lowering_of(const Node& node) {
  return onnx::kWholeVocabulary.find(node.op.c_str());
}

// Whether a part's input may decide shapes. Each new value of such an input makes a plan.
bool may_hold_sizes(const Tensor& tensor) {
  constexpr std::int64_t kMostElements = 64;
  const bool is_list = !tensor.shape || tensor.shape->size() <= 1;
  const bool is_small = tensor.elements() >= 0 && tensor.elements() <= kMostElements;
  return tensor.type == SC_ELEMENT_INT64 ? is_list || is_small : is_list && is_small;
}

class Partition {
 public:
  Partition(const SessionGraph& graph, const Settings& settings, const OrtLogger& logger,
            bool takes_quantized)
      : graph_(graph), nodes_(graph.nodes()), settings_(settings), logger_(logger) {
    for (const Node& node : nodes_)
      is_taken_.push_back(node.is_available && lowering_of(node) != nullptr &&
                          (takes_quantized || !is_quantized(node)));
  }

  // Of a graph in pairs, ONNX Runtime would lose the integer form of any layer that a part's edge
  // cut from its pairs. So only a whole one is taken, and only if all of its products have weights.
  std::vector<Members> choose_all_or_none() {
    if (std::ranges::count(is_taken_, false) > 0) return {};
    std::vector<Members> parts = choose();
    if (parts.size() != 1 || parts[0].size() != nodes_.size()) return {};
    const auto known = known_from(parts[0], [](const Tensor&) { return false; });
    const auto gains = [&](const Node& node) {
      if (node.op == "MatMul" || node.op == "Gemm") return known.contains(node.inputs.at(1));
      return onnx::Vocabulary{{&onnx::kQuantizedLayers}}.find(node.op.c_str()) == nullptr;
    };
    return std::ranges::all_of(nodes_, gains) ? parts : std::vector<Members>{};
  }

  // Leaving a node can cut a part in two, so this goes round until it leaves no more.
  std::vector<Members> choose() {
    while (true) {
      const std::vector<bool> before = is_taken_;
      std::vector<Members> parts = stages();
      for (const Members& part : parts) leave_shapes_from_data(part);
      if (is_taken_ != before) continue;
      for (const Members& part : parts) leave_what_gains_nothing(part);
      if (is_taken_ != before) continue;
      for (const Members& part : parts) leave_refused(part);
      if (is_taken_ == before) return parts;
    }
  }

 private:
  int producer_of(const std::string& name) const { return graph_.tensor(name).producer; }

  // ONNX Runtime will fuse such a node with its neighbours, and compute in integers.
  bool is_quantized(const Node& node) const {
    const onnx::Vocabulary quantized{{&onnx::kQuantization, &onnx::kQuantizedLayers}};
    return quantized.find(node.op.c_str()) != nullptr ||
           std::ranges::any_of(node.reads, [&](const std::string& name) {
             return producer_of(name) >= 0 && nodes_[producer_of(name)].op == "DequantizeLinear";
           });
  }

  // A node's stage is the most times that a path to it passes from a node of ours to another. A
  // path that leaves a stage can thus only lead to a later one.
  std::vector<Members> stages() const {
    std::vector<std::size_t> stage(nodes_.size());
    std::vector<Members> parts;
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      for (const std::string& name : nodes_[node].reads) {
        const int source = producer_of(name);
        if (source < 0) continue;
        const bool leaves = is_taken_[source] && !is_taken_[node];
        stage[node] = std::max(stage[node], stage[source] + (leaves ? 1 : 0));
      }
      if (!is_taken_[node]) continue;
      parts.resize(std::max(parts.size(), stage[node] + 1));
      parts[stage[node]].push_back(node);
    }
    return parts;
  }

  // The tensors of a part that planning computes, if it is given the inputs that pass the test.
  template <class Test>
  std::set<std::string_view> known_from(const Members& part, const Test& is_given) const {
    std::set<std::string_view> known = {""};
    for (const int member : part) {
      const Node& node = nodes_[member];
      bool has_all = !is_convolution(node.op);
      for (unsigned bit = 1; const std::string& name : node.inputs) {
        if (!name.empty() && !std::ranges::binary_search(part, producer_of(name))) {
          const Tensor& given = graph_.tensor(name);
          if (given.data != nullptr || is_given(given)) known.insert(name);
        }
        has_all = has_all && (known.contains(name) || (lowering_of(node)->unread & bit) != 0);
        bit <<= 1;
      }
      if (has_all) known.insert(node.outputs.begin(), node.outputs.end());
    }
    return known;
  }

  void leave_shapes_from_data(const Members& part) {
    const auto known = known_from(part, may_hold_sizes);
    for (const int member : part) {
      for (unsigned bit = 1; const std::string& name : nodes_[member].inputs) {
        if ((lowering_of(nodes_[member])->known & bit) != 0 && !known.contains(name))
          is_taken_[member] = false;
        bit <<= 1;
      }
    }
  }

  // For each member, a member that stands for all that it is connected to within the part.
  std::vector<int> islands_of(const Members& part) const {
    std::vector<int> leader(nodes_.size());
    std::iota(leader.begin(), leader.end(), 0);
    const auto find = [&](int node) {
      while (leader[node] != node) node = leader[node] = leader[leader[node]];
      return node;
    };
    for (const int member : part) {
      for (const std::string& name : nodes_[member].reads) {
        if (std::ranges::binary_search(part, producer_of(name)))
          leader[find(member)] = find(producer_of(name));
      }
    }
    for (const int member : part) leader[member] = find(member);
    return leader;
  }

  void leave_what_gains_nothing(const Members& part) {
    if (settings_.takes_all) return;
    const auto known = known_from(part, [](const Tensor&) { return false; });
    const std::vector<int> island = islands_of(part);
    std::set<int> gaining;
    for (const int member : part) {
      const Node& node = nodes_[member];
      if (is_convolution(node.op) && known.contains(node.inputs.at(1)))
        gaining.insert(island[member]);
    }
    for (const int member : part) is_taken_[member] = gaining.contains(island[member]);
  }

  void leave_refused(const Members& part) {
    try {
      const host::Model trial(
          graph_.extract(part, graph_.outputs_of(part), SessionGraph::Weights::kBorrowed),
          &settings_.options);
    } catch (const host::ModelError& error) {
      log(logger_, ORT_LOGGING_LEVEL_INFO, std::string("specconv leaves nodes: ") + error.what());
      Members refused;
      for (const std::string& name : error.blamed) {
        if (!name.empty() && std::ranges::binary_search(part, producer_of(name)))
          refused.push_back(producer_of(name));
      }
      for (const int member : refused.empty() ? part : refused) is_taken_[member] = false;
    }
  }

  const SessionGraph& graph_;
  const std::vector<Node>& nodes_;
  const Settings& settings_;
  const OrtLogger& logger_;
  std::vector<bool> is_taken_;
};

}  // namespace

bool is_convolution(std::string_view op) { return op == "Conv" || op == "ConvTranspose"; }

std::vector<Members> choose_parts(const SessionGraph& graph, const Settings& settings,
                                  const OrtLogger& logger) {
  sc_machine machine = SC_MACHINE_INIT;
  host::call_or_throw(sc_host_machine, &machine);
  // Without VNNI, ONNX Runtime has quicker instructions, which saturate.
  if ((machine.features & SC_FEATURE_VNNI) != 0 &&
      std::ranges::count(graph.nodes(), "DequantizeLinear", &Node::op) > 0) {
    std::vector<Members> whole = Partition(graph, settings, logger, true).choose_all_or_none();
    if (!whole.empty()) return whole;
  }
  return Partition(graph, settings, logger, false).choose();
}

}  // namespace specconv::provider

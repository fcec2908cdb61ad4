#include "host/model/survey.hpp"

#include <algorithm>
#include <set>
#include <string_view>

#include "base/sized_struct.hpp"
#include "host/model/blocks.hpp"
#include "host/model/error.hpp"

namespace specconv::host {
namespace {

template <class Struct>
std::vector<Struct> read_all(const Struct* array, std::int64_t count, const char* name) {
  std::vector<Struct> all(count);
  for (std::int64_t i = 0; i < count; ++i)
    call_or_throw(read_element<Struct>, array, i, name, all[i]);
  return all;
}

std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

}  // namespace

void refuse_missing_operators(const sc_graph& graph) {
  std::set<std::string_view> missing;
  for (const sc_node& node : read_all(graph.nodes, graph.node_count, "a node")) {
    if (node.op != nullptr && onnx::family_of(node.op) == nullptr) missing.insert(node.op);
  }
  if (missing.empty()) return;
  std::string list;
  for (const std::string_view op : missing) list.append(list.empty() ? "" : ", ").append(op);
  throw ModelError(SC_UNSUPPORTED, "the model needs operators that specconv lacks: " + list);
}

std::vector<bool> find_shaping_inputs(const sc_graph& graph, const sc_graph_options& options) {
  const std::vector<sc_node> nodes = read_all(graph.nodes, graph.node_count, "a node");
  std::set<std::string_view> needed;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const onnx::Lowering* const lowering =
        node->op != nullptr ? onnx::kWholeVocabulary.find(node->op) : nullptr;
    if (lowering == nullptr || node->inputs == nullptr || node->outputs == nullptr) continue;
    bool is_needed = false;
    for (std::int64_t i = 0; i < node->output_count; ++i)
      is_needed |= needed.contains(text_of(node->outputs[i]));
    for (std::int64_t i = 0; i < std::min(node->input_count, lowering->most_inputs); ++i) {
      const unsigned bit = i < 32 ? 1U << i : 0;
      if ((lowering->known & bit) != 0 || (is_needed && (lowering->unread & bit) == 0))
        needed.insert(text_of(node->inputs[i]));
    }
    needed.erase("");
  }
  std::vector<bool> shaping;
  for (const sc_tensor& input : read_all(graph.inputs, graph.input_count, "an input")) {
    const bool is_image = ops::is_real(input.type) && input.rank > 1;
    shaping.push_back((options.flags & SC_GRAPH_OBLIVIOUS) == 0 && !is_image &&
                      needed.contains(text_of(input.name)));
  }
  return shaping;
}

bool guess_free_sizes(std::span<sc_tensor> inputs) {
  constexpr std::int64_t kLikelySize = 128;
  bool has_guessed = false;
  for (sc_tensor& input : inputs) {
    for (int axis = 0; axis < std::min(input.rank, SC_MAX_TENSOR_RANK); ++axis) {
      if (input.shape[axis] >= 0) continue;
      input.shape[axis] = axis == 0 ? 1 : kLikelySize;
      has_guessed = true;
    }
  }
  return has_guessed;
}

void refuse_unsupported(const engine::Source& source) {
  const sc_graph& graph = source.graph;
  std::vector<sc_tensor> inputs = read_all(graph.inputs, graph.input_count, "an input");
  const std::vector<bool> shaping = find_shaping_inputs(graph, source.options);
  // Any number in the graph may follow from the sizes, so any failure may be the guess's fault,
  // except SC_UNSUPPORTED: see Call::unsupported().
  const bool has_guessed = guess_free_sizes(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].rank < 0 || (shaping[i] && sc_element_bytes(inputs[i].type) > 0)) return;
  }
  Blocks memory;
  graph::Heap heap = memory.heap();
  sc_error error;
  const sc_status status = engine::try_graph(source, inputs.data(), heap, &error);
  if (has_guessed ? status == SC_UNSUPPORTED : status != SC_OK)
    throw ModelError(status, error.message);
}

}  // namespace specconv::host

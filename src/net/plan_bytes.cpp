// A bound on the memory of a network's plan, from its description alone.
#include "base/sized_struct.hpp"
#include "net/description.hpp"

namespace specconv::net {
namespace {

// What one graph of inference has, at most.
struct Counts {
  std::int64_t nodes = 3, tensors = 0, convolutions = 0, other_bytes = 0;
};

// Whether the text holds one of the words, each of which ends in a space.
bool mentions(const char* text, const char* words) {
  for (; text != nullptr && *text != '\0'; ++text) {
    for (const char* word = words; *word != '\0'; ++word) {
      for (const char* at = text; *word != ' ' && *word == *at; ++at) ++word;
      if (*word == ' ') return true;
      while (*word != ' ') ++word;
    }
  }
  return false;
}

// This is enough for what exporters write. Constants that a graph computes can take any amount.
void count_graph(const sc_net_description& description, const sc_graph* given, Counts& counts) {
  sc_graph graph = SC_GRAPH_INIT;
  if (read_sized(given, "", graph, nullptr) != SC_OK) return;
  const auto bounded = [](std::int64_t count) {
    return clamped<std::int64_t>(count, 0, SC_MAX_GRAPH_TENSORS);
  };
  counts.tensors += bounded(graph.input_count) + bounded(graph.constant_count);
  const std::int64_t side = clamped<std::int64_t>(
      greater(description.input_shape[1], description.input_shape[2]), 0, kLargestSide);
  sc_node node = SC_NODE_INIT;
  for (std::int64_t i = 0;
       i < bounded(graph.node_count) && read_element(graph.nodes, i, "", node, nullptr) == SC_OK;
       ++i) {
    const bool multiplies = mentions(node.op, "Conv Gemm MatMul ");
    const bool has_tables = mentions(node.op, "Resize Upsample Pad Gather ");
    const bool is_long = mentions(node.op, "Norm Softmax LRN Slice QLinear ") || has_tables;
    counts.nodes += (is_long      ? 16
                     : multiplies ? 6
                                  : 3) +
                    2 * (bounded(node.output_count) - 1) + bounded(node.input_count) / 8;
    counts.convolutions += multiplies ? 1 : 0;
    // Along two axes, four taps of an index and a weight for each position, at twice the size.
    if (has_tables) counts.other_bytes += 256 * side;
  }
}

}  // namespace

std::size_t most_plan_bytes(const engine::Edition& edition, bool trains,
                            const sc_net_description& description) {
  Counts counts;
  sc_layer layer;
  for (int i = 0;
       i < description.layer_count && read_layer(description, i, layer, nullptr) == SC_OK; ++i) {
    const LayerKind* const kind = find_layer_kind(edition.parts, layer.kind);
    if (kind == nullptr) break;
    counts.nodes += kind->nodes;
    counts.tensors += kind->tensors;
    counts.convolutions += layer.kind == SC_LAYER_CONV || layer.kind == SC_LAYER_LINEAR ? 1 : 0;
    if (layer.kind == SC_LAYER_GRAPH) count_graph(description, layer.graph, counts);
  }
  // Training has a graph to choose the schedule by, one to predict and two with both passes. A
  // backward pass has several nodes for each, and fusing them makes more.
  const std::int64_t graphs = trains ? 4 : 1, convolution_plans = trains ? 5 : 1,
                     growth = trains ? 64 : 1;
  constexpr std::size_t kNodeBytes = Heap::room_for<Node>() + Heap::room_for<Use>(3) +
                                     Heap::room_for<Value>() + Heap::room_for<Formula>();
  const std::int64_t bytes = kCacheLineBytes + sizeof(sc_net) + edition.equipment_bytes +
                             description.layer_count * sizeof(Layer) +
                             counts.tensors * (sizeof(Tensor) + graphs * sizeof(Value)) +
                             graphs * sizeof(Plan) +
                             growth * (counts.nodes * kNodeBytes + counts.other_bytes) +
                             convolution_plans * counts.convolutions * edition.convolution_bytes;
  return static_cast<std::size_t>(lesser<std::int64_t>(bytes, PTRDIFF_MAX));
}

}  // namespace specconv::net

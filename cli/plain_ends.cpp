#include "plain_ends.hpp"

#include "graphs.hpp"
#include "io/text.hpp"

namespace specconv::cli {
namespace {

using io::is_one_of;
using Node = io::GraphDraft::Node;

// Whether the bytes only move until they become real numbers, and so may be those from the start.
bool casts_at_once(const io::GraphDraft& graph) {
  io::NameSet bytes = {graph.inputs[0].name};
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    for (std::size_t i = 1; i < node.inputs.size(); ++i) {
      if (bytes.contains(node.inputs[i])) return false;
    }
    if (node.inputs.empty() || !bytes.contains(node.inputs[0]) || node.op == "Shape") return true;
    if (node.op == "Cast") return node.integer("to", 0) == SC_ELEMENT_FLOAT32;
    bytes.insert(node.outputs[0]);
    return io::only_moves_values(node.op);
  });
}

void take_real_pixels(io::GraphDraft& graph) {
  sc_tensor& input = graph.inputs[0];
  std::string name = input.name;
  if (!casts_at_once(graph)) {
    const std::string bytes = std::exchange(name, graph.new_name("pixels"));
    const std::string whole = graph.new_name("whole pixels");
    graph.nodes.insert(graph.nodes.begin(),
                       {{"Round", "", {name}, {whole}},
                        {"Cast", "", {whole}, {bytes}, {{"to", io::Sizes{SC_ELEMENT_UINT8}}}}});
  }
  input = graph.storage.make_tensor(name, SC_ELEMENT_FLOAT32, io::shape_of(input));
}

// Returns whether it had to.
bool give_scores(io::GraphDraft& graph) {
  std::map<std::string, Node>
      choosers;  // by their outputs, and by those under other shapes or types
  io::NameSet before_sigmoids;
  for (const Node& node : graph.nodes) {
    if (node.inputs.empty()) continue;
    if (node.op == "Sigmoid") before_sigmoids.insert(node.inputs[0]);
    if (is_one_of(node.op, {"ArgMax", "ArgMin", "TopK"})) {
      if (node.integer("axis", node.op == "TopK" ? -1 : 0) == 0) continue;  // among the images
      for (const std::string& output : node.outputs) choosers[output] = node;
    } else if (choosers.contains(node.inputs[0]) &&
               (io::only_reshapes(node.op) || is_one_of(node.op, {"Exp", "Sigmoid", "Softmax"}))) {
      choosers[node.outputs[0]] = choosers[node.inputs[0]];
    }
  }
  io::Names outputs;
  io::NameSet chosen_from;
  for (const std::string& output : graph.outputs) {
    if (!choosers.contains(output)) continue;
    const Node& chooser = choosers[output];
    std::string scores = chooser.inputs[0];
    if (!chosen_from.insert(scores).second) continue;
    if (chooser.op == "ArgMin" || chooser.integer("largest", 1) == 0) {
      scores = graph.add_node("Neg", {scores});
    } else if (before_sigmoids.contains(scores) || before_sigmoids.contains(chooser.outputs[0])) {
      scores = graph.add_node("Sigmoid", {scores});
    }
    outputs.push_back(scores);
  }
  if (!outputs.empty()) graph.outputs = outputs;
  return !outputs.empty();
}

}  // namespace

io::PixelWish FormerEnds::pixel_wish(const sc_graph& graph, const sc_tensor& input) const {
  const io::PixelWish wish = io::pixel_wish(graph, input, has_channels_last(input));
  return took_bytes && wish.range != io::PixelWish::kBytes ? io::PixelWish{io::PixelWish::kBytes}
                                                           : wish;
}

void FormerEnds::check(const LevelOptions& levels) const {
  if (took_bytes && levels != LevelOptions())
    throw UsageError(
        "this graph takes a picture's bytes as they are; leave out --mean and --deviation");
}

FormerEnds make_ends_plain(io::GraphDraft& graph) {
  const bool takes_bytes = image_input(graph.storage.view()).type == SC_ELEMENT_UINT8;
  const bool was_narrow = graph.widen(), chose = give_scores(graph);
  if (takes_bytes) take_real_pixels(graph);
  return {takes_bytes, !takes_bytes && !was_narrow && !chose};
}

}  // namespace specconv::cli

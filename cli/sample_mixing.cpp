// A small or zero weight can hide that samples mix, until training grows it. No weight hides a NaN,
// so each half of a batch must keep its answers beside a half of those.
#include "sample_mixing.hpp"

#include <cmath>

#include "graphs.hpp"
#include "io/text.hpp"

namespace specconv::cli {
namespace {

using io::is_one_of;

// Some operators do hide a NaN. Each that works element by element becomes a tame real number that
// depends on all its inputs. Returns false if there is any other. Indices from the data are then
// real numbers, which no plan takes.
bool let_nan_through(io::GraphDraft& graph) {
  const io::NameSet varying = graph.varying();
  for (io::GraphDraft::Node node : std::exchange(graph.nodes, {})) {
    if (varying.contains(node.outputs[0]) || varying.contains(node.outputs.back())) {
      if (is_one_of(node.op, {"ArgMax", "ArgMin", "GridSample", "TopK"})) return false;
      if (is_one_of(node.op, {"And", "Cast", "CastLike", "Equal", "Greater", "GreaterOrEqual",
                              "IsNaN", "Less", "LessOrEqual", "Not", "Or", "Where", "Xor"})) {
        if (node.op == "CastLike") node.inputs.pop_back();
        for (std::string& input : node.inputs)
          input = graph.add_node("Cast", {input}, {{"to", io::Sizes{SC_ELEMENT_FLOAT32}}});
        node = {"Sigmoid", node.name, {graph.add_node("Sum", node.inputs)}, node.outputs};
      }
    }
    graph.nodes.push_back(std::move(node));
  }
  return true;
}

}  // namespace

bool keeps_halves_apart(io::GraphDraft graph, const sc_tensor& input,
                        std::span<const float> values) {
  if (!let_nan_through(graph)) return false;
  host::Model model = for_few_runs(graph);
  const std::vector<float> alone = io::only_output(model, input, values.data());
  const std::size_t given = values.size() / 2, answers = alone.size() / 2;
  for (const int kept : {0, 1}) {
    std::vector<float> spoilt(values.begin(), values.end());
    std::fill_n(&spoilt[(1 - kept) * given], given, NAN);
    const std::vector<float> beside = io::only_output(model, input, spoilt.data());
    if (!std::ranges::equal(std::span(alone).subspan(kept * answers, answers),
                            std::span(beside).subspan(kept * answers, answers)))
      return false;
  }
  return true;
}

}  // namespace specconv::cli

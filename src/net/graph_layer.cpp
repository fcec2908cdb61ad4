// SC_LAYER_GRAPH: a layer that is a graph of ONNX's operators, with its weights as inputs.
#include "base/text.hpp"
#include "net/layer_builder.hpp"
#include "ops/onnx/arrays.hpp"
#include "ops/onnx/reader.hpp"

namespace specconv::net {
namespace {

// The network, and not the file, says whether it trains.
Value& batch_normalization(onnx::Call& call) {
  for (const char* of_training : {"momentum", "training_mode"}) call.has(of_training);
  if (!call.flag("spatial", true)) return call.unsupported() << "needs statistics for each channel";
  bool fits = call.input().shape.rank > 1;
  for (const Value* vector : call.inputs.subspan(1)) fits = fits && vector->shape.rank == 1;
  if (!fits) return call.misshapen() << "needs samples, channels and four vectors";
  return static_cast<LayerBuilder&>(call.builder)
      .normalize_batch(call.input(), {call.input(1), call.input(2), call.real("epsilon", 1e-5)},
                       {call.input(3), call.input(4)});
}

constexpr onnx::Lowering kOwnLowerings[] = {{"BatchNormalization", 5, 5, batch_normalization}};
constexpr onnx::Family kOwnFamily = {"", kOwnLowerings};

bool is_statistic(Builder& builder, const sc_graph& graph, const char* name) {
  for (std::int64_t i = 0; i < graph.node_count && builder.ok(); ++i) {
    const sc_node node = onnx::element_of(builder, graph.nodes, i, "a node");
    if (is_empty(node.op) || !same(node.op, kOwnLowerings[0].op) || node.input_count != 5 ||
        node.inputs == nullptr)
      continue;
    for (const char* input : std::span(node.inputs + 3, 2)) {
      if (!is_empty(input) && same(input, name)) return true;
    }
  }
  return false;
}

Value& add_graph(LayerBuilder& builder) {
  sc_graph graph;
  sc_error cause;
  if (const sc_status status = onnx::read_description(builder.given.graph, graph, &cause))
    return builder.refuse(status) << cause.message;
  if (graph.input_count == 0)
    return builder.refuse(SC_INVALID_ARGUMENT) << "its graph has no input";
  builder.layer().suits_shards = false;
  builder.count_tensors(graph.input_count - 1);
  onnx::Vocabulary vocabulary = builder.edition.vocabulary;
  vocabulary.families[0] = &kOwnFamily;
  Value& x = builder.image();
  onnx::Reader reader(builder, graph, vocabulary);
  for (std::int64_t i = 0; i < graph.input_count && builder.ok(); ++i) {
    const sc_tensor declared = reader.declared_input(i);
    if (i == 0) {
      reader.give_input(declared, x);
      continue;
    }
    const Shape shape = onnx::shape_of(builder, declared);
    const bool is_state = shape.rank == 1 && is_statistic(builder, graph, declared.name);
    reader.give_input(declared,
                      builder.add_tensor(i - 1, {declared.name, shape, !is_state, false}, shape));
  }
  reader.read_nodes();
  if (!builder.ok()) return builder.nothing();
  Value& y = reader.output(0);
  const std::int64_t samples = x.shape.samples();
  if (y.type != builder.real_type() || y.shape.rank == 0 || y.shape[0] != samples ||
      y.shape.elements() == 0) {
    return builder.refuse(SC_INVALID_SHAPE)
           << "is " << type_name(y.type) << " of " << y.shape << ", not real numbers for each of "
           << samples << " samples";
  }
  if (y.shape.rank == 2 || y.shape.rank == 4) return y;
  return reshape(builder, y, {samples, y.shape.rank > 1 ? y.shape[1] : 1, y.shape.pixels(), 1});
}

constexpr LayerKind kGraphKind = {SC_LAYER_GRAPH, add_graph, 2};

}  // namespace
}  // namespace specconv::net

constinit const sc_part sc_part_graph = {&specconv::net::kGraphKind, 1};

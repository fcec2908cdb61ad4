// Graphs of ONNX's operators that between them reach every primitive. Each runs through graph.h,
// and then trains as a layer, which runs its gradients.
#include "engine/plan.hpp"
#include "host/model/owned_graph.hpp"
#include "net/layer_of.hpp"
#include "secrets.hpp"

namespace specconv::oblivious {
namespace {

using host::OwnedGraph;
using Sizes = OwnedGraph::Sizes;
using Name = std::string;

// Nine such images are enough for threads to share.
constexpr std::int64_t kChannels = 10, kSide = 10;

class Draft {
 public:
  explicit Draft(std::int64_t samples = -1) {
    graph_.set_opset(17);
    input({samples, kChannels, kSide, kSide});
  }

  Name input(const Sizes& shape) {
    graph_.add_input(graph_.make_tensor(new_name(), SC_ELEMENT_FLOAT32, shape));
    return last_;
  }

  template <class T = std::int64_t>
  Name constant(const std::vector<T>& values) {
    const sc_element_type type = sizeof(T) == 8 ? SC_ELEMENT_INT64 : SC_ELEMENT_FLOAT32;
    graph_.add_constant(graph_.make_tensor(new_name(), type, Sizes{std::ssize(values)},
                                           graph_.keep(values).data()));
    return last_;
  }

  Name operator()(const char* op, const OwnedGraph::Names& inputs,
                  const std::vector<OwnedGraph::Attribute>& attributes = {}) {
    graph_.add_node(op, "", inputs, {new_name()}, attributes);
    return last_;
  }

  Name reshape(const Name& x, const Sizes& sizes) {
    return (*this)("Reshape", {x, constant(sizes)});
  }

  // The output is these, side by side in one row for each sample.
  sc_graph finish(OwnedGraph::Names results) {
    for (Name& result : results) result = (*this)("Flatten", {result});
    graph_.add_output((*this)("Concat", results, {{"axis", Sizes{1}}}));
    return graph_.view();
  }

  const Name images = "0";

 private:
  const Name& new_name() { return last_ = std::to_string(count_++); }

  OwnedGraph graph_;
  Name last_;
  int count_ = 0;
};

void infer(const sc_graph& graph, const Setting& setting) {
  const auto bytes_of = [](const sc_tensor& tensor) {
    std::size_t bytes = sizeof(float);
    for (int axis = 0; axis < tensor.rank; ++axis) bytes *= tensor.shape[axis];
    return bytes;
  };
  std::vector<sc_tensor> inputs(graph.inputs, graph.inputs + graph.input_count);
  if (inputs[0].shape[0] < 0) inputs[0].shape[0] = setting.batch;
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.machine = &setting.machine;
  options.algorithm = setting.algorithm;
  options.flags = setting.is_oblivious ? SC_GRAPH_OBLIVIOUS : 0;
  sc_graph_plan* plan = nullptr;
  sc_tensor output = SC_TENSOR_INIT;
  check(sc_graph_plan_init(&graph, inputs.data(), &options, allocate, nullptr, &plan, &error));
  check(sc_graph_describe_output(plan, 0, &output, &error));

  std::vector<Secret> secrets;
  std::vector<const void*> arrays;
  for (const sc_tensor& input : inputs)
    arrays.push_back(secrets.emplace_back(bytes_of(input)).get());
  Secret result(bytes_of(output));
  void* const results = result.get();
  result.reveal();
  Workspace workspace(sc_graph_workspace_bytes(plan));
  check(sc_graph_prepare(plan, &workspace.context, &error));
  check(sc_graph_run(plan, arrays.data(), &results, &workspace.context, &error));
  result.expect_secret("a graph's output");
  note_steps(*plan);
}

void infer_and_train(const sc_graph& graph, const Setting& setting) {
  infer(graph, setting);
  sc_net_description description = SC_NET_DESCRIPTION_INIT;
  description.input_shape[0] = kChannels;
  description.input_shape[1] = description.input_shape[2] = kSide;
  // The convolution makes the graph pass a gradient to its input.
  std::vector layers = {layer_of(SC_LAYER_CONV, kChannels, 1), layer_of(SC_LAYER_GRAPH),
                        layer_of(SC_LAYER_LINEAR, 2)};
  layers[1].graph = &graph;
  train(description, layers, setting);
}

// It takes three samples at a time, as a file with a fixed batch does.
void run_products(const Setting& setting) {
  Draft op(3);
  const Name x = op.images, rows = op("Flatten", {x});
  const Name pooled =
      op("Conv", {op("GlobalAveragePool", {x}), op.input({kChannels, kChannels, 1, 1})});
  const Name gated = op("Mul", {x, op("Sigmoid", {pooled})});
  infer_and_train(
      op.finish({op("Gemm", {rows, op.input({kChannels * kSide * kSide, 3}), op.input({3})}),
                 op("MatMul", {x, op.input({kSide, 4})}), op("MatMul", {x, x}),
                 op("Conv", {gated, op.input({2, kChannels, 1, 1})})}),
      setting);
}

void run_reductions(const Setting& setting) {
  Draft op;
  const Name x = op.images;
  const auto by_channel = [&] { return op.input({kChannels}); };
  OwnedGraph::Names results = {
      op("Softmax", {x}),
      op("LogSoftmax", {x}, {{"axis", Sizes{1}}}),
      op("LayerNormalization", {x, op.input({kSide}), op.input({kSide})}),
      op("LayerNormalization",
         {op("Transpose", {x}, {{"perm", Sizes{0, 2, 3, 1}}}), by_channel(), by_channel()}),
      op("InstanceNormalization", {x, by_channel(), by_channel()}),
      op("BatchNormalization", {x, by_channel(), by_channel(), by_channel(), by_channel()}),
      op("LRN", {x}, {{"size", Sizes{3}}})};
  for (const char* reduction : {"ReduceMax", "ReduceMin", "ReduceMean", "ReduceL2"}) {
    for (const Sizes& axes : {Sizes{1}, Sizes{2, 3}})
      results.push_back(op(reduction, {x}, {{"axes", axes}}));
  }
  for (const char* pooling : {"MaxPool", "AveragePool"}) {
    const Name turned = op("Transpose", {x}, {{"perm", Sizes{0, 3, 1, 2}}});
    results.push_back(op(pooling, {x}, {{"kernel_shape", Sizes{2, 2}}, {"strides", Sizes{2, 2}}}));
    results.push_back(
        op(pooling, {turned}, {{"kernel_shape", Sizes{3, 3}}, {"pads", Sizes{1, 1, 1, 1}}}));
  }
  infer_and_train(op.finish(results), setting);
}

void run_movements(const Setting& setting) {
  Draft op;
  const Name x = op("PRelu", {op.images, op.input({kChannels, 1, 1})});
  const Name scales = op.constant<float>({1, 1, 1.5, 0.5}),
             pads = op.constant({0, 0, 1, 2, 0, 0, 2, 1});
  OwnedGraph::Names results = {
      op("Gather", {x, op.constant({3, 0, 3})}, {{"axis", Sizes{1}}}),
      op("Slice", {x, op.constant({8}), op.constant({1}), op.constant({3}), op.constant({-2})}),
      op("SpaceToDepth", {x}, {{"blocksize", Sizes{2}}}),
      op("Tile", {x, op.constant({1, 1, 2, 1})}),
      op("Concat", {x, op("Tanh", {x}), x}, {{"axis", Sizes{2}}})};
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    results.push_back(op("Resize", {x, "", scales}, {{"mode", mode}}));
  }
  for (const char* mode : {"constant", "reflect"})
    results.push_back(op("Pad", {x, pads}, {{"mode", mode}}));
  infer_and_train(op.finish(results), setting);
}

// With a small cache, a pooling and its neighbours take a few samples at a time.
void run_micro_batches(Setting setting) {
  Draft op;
  const Name raised =
      op("Exp",
         {op("Conv", {op.images, op.input({kChannels, 1, 3, 3})}, {{"group", Sizes{kChannels}}})});
  const sc_graph graph =
      op.finish({op("Sqrt", {op("MaxPool", {raised}, {{"kernel_shape", Sizes{2, 2}}})})});
  setting.machine.l1_bytes = setting.machine.l2_bytes = 4096;
  for (const std::int64_t batch : {12, 32}) {
    setting.batch = batch;
    infer_and_train(graph, setting);
  }
}

// With small caches, a few rows at a time go through a pixel shuffle and its neighbours.
void run_bands(Setting setting) {
  Draft op(1);
  const Name large = op("Resize", {op.images, "", op.constant<float>({1, 1, 12, 6})});
  const Name wide = op("Conv", {large, op.input({16, kChannels, 1, 1})});
  const Name shuffled = op("DepthToSpace", {wide}, {{"blocksize", Sizes{2}}});
  const Name pooled =
      op("AveragePool", {shuffled}, {{"kernel_shape", Sizes{3, 3}}, {"strides", Sizes{2, 2}}});
  setting.machine.l2_bytes = setting.machine.l3_bytes = 64 << 10;
  infer(op.finish({pooled}), setting);
}

}  // namespace

void run_convolutions(const Setting& setting) {
  Draft op;
  const Name x = op.images, same = op.input({kChannels, kChannels, 3, 3});
  const OwnedGraph::Attribute padded = {"pads", Sizes{1, 1, 1, 1}},
                              by_two = {"strides", Sizes{2, 2}};
  const Name residual = op("Add", {op("Conv", {x, same, op.input({kChannels})}, {padded}), x});
  infer_and_train(
      op.finish({op("Relu", {residual}), op("Conv", {x, op.input({3, kChannels, 1, 1})}),
                 op("Conv", {x, op.input({kChannels, 1, 5, 5})}, {{"group", Sizes{kChannels}}}),
                 op("Conv", {x, op.input({4, 5, 3, 2})},
                    {{"group", Sizes{2}}, {"dilations", Sizes{2, 1}}, by_two}),
                 op("Conv", {op.reshape(x, {0, 1, -1}), op.input({1, 1, 7})}),
                 op("Conv", {op.reshape(x, {0, 2, 5, kSide, kSide}), op.input({2, 2, 3, 3, 3})}),
                 op("ConvTranspose", {x, op.input({kChannels, 2, 2, 2})}, {by_two}),
                 op("ConvTranspose", {x, op.input({kChannels, 2, 3, 3}), op.input({2})},
                    {by_two, padded})}),
      setting);
}

void run_graphs(const Setting& setting) {
  for (const auto run : {run_products, run_reductions, run_movements}) run(setting);
  run_micro_batches(setting);
  run_bands(setting);
  Setting each = setting;
  each.batch = 3;
  for (; sc_algorithm_name(each.algorithm) != nullptr; ++each.algorithm) run_convolutions(each);
}

}  // namespace specconv::oblivious

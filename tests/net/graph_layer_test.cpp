// A layer that holds ONNX's operators trains as the same plain layers do.
#include "host/model/owned_graph.hpp"
#include "support.hpp"

namespace specconv::test {
namespace {

using host::OwnedGraph;
using Sizes = OwnedGraph::Sizes;

constexpr std::int64_t kFree = -1;

// A convolution to five channels, batch normalisation and ReLU.
class Block {
 public:
  explicit Block(std::int64_t samples, const char* activation = "Relu") {
    graph_.set_opset(21);
    add_input("x", {samples, 2, 8, 6});
    add_input("weight", {5, 2, 3, 3});
    for (const char* name : {"scale", "shift", "mean", "variance"}) add_input(name, {5});
    graph_.add_node("Conv", "", {"x", "weight"}, {"sums"}, {{"pads", Sizes{1, 1, 1, 1}}});
    graph_.add_node("BatchNormalization", "", {"sums", "scale", "shift", "mean", "variance"},
                    {"normal"});
    graph_.add_node(activation, "gate", {"normal"}, {"y"});
    graph_.add_output("y");
    view_ = graph_.view();
  }

  Spec spec(std::uint32_t flags) const {
    sc_layer holder = flagged(flags, layer(SC_LAYER_GRAPH));
    holder.graph = &view_;
    return {{holder, linear(3)}};
  }

 private:
  void add_input(const char* name, const Sizes& shape) {
    graph_.add_input(graph_.make_tensor(name, SC_ELEMENT_FLOAT32, shape));
  }

  OwnedGraph graph_;
  sc_graph view_{};
};

void expect_to_train_as_layers(const Spec& with_graph, std::uint32_t flags) {
  TestNet<double> plain(
      {{flagged(SC_LAYER_NO_BIAS, conv(5, 3, 1)), flagged(flags, layer(SC_LAYER_BATCH_NORM)),
        layer(SC_LAYER_RELU), linear(3)}});
  TestNet<double> t(with_graph);
  ASSERT_EQ(t.planned, SC_OK) << t.message();
  ASSERT_EQ(t.info.parameter_count, plain.info.parameter_count);
  t.weights = plain.weights;
  for (const std::int64_t count : {19, 7}) {
    for (TestNet<double>* net : {&plain, &t}) {
      net->batch.count = count;
      ASSERT_EQ(net->train(SC_OPTIMIZER_INIT), SC_OK) << net->message();
      ASSERT_EQ(net->predict(), SC_OK);
    }
    EXPECT_LT(relative_error(t.weights, plain.weights), 1e-12) << count;
    EXPECT_LT(relative_error(t.logits, plain.logits), 1e-12) << count;
  }
}

TEST(GraphLayer, TrainsItsWeightsAndFollowsItsStatistics) {
  expect_to_train_as_layers(Block(kFree).spec(0), 0);
}

TEST(GraphLayer, CanKeepItsStatistics) {
  expect_to_train_as_layers(Block(kFree).spec(SC_LAYER_FIXED_STATISTICS),
                            SC_LAYER_FIXED_STATISTICS);
}

TEST(GraphLayer, WithAFixedBatchTakesSoManyAtATime) {
  for (const std::int64_t samples : {1, 4, 32})
    expect_to_train_as_layers(Block(samples).spec(0), SC_LAYER_FIXED_STATISTICS);
}

TEST(GraphLayer, NamesAnOperatorThatIsMissing) {
  const TestNet<float> t(Block(kFree, "NonZero").spec(0));
  EXPECT_EQ(t.planned, SC_UNSUPPORTED);
  EXPECT_NE(t.message().find("NonZero"), std::string::npos) << t.message();
}

TEST(GraphLayer, NeedsAGraph) {
  EXPECT_EQ(TestNet<float>({{layer(SC_LAYER_GRAPH), linear(3)}}).planned, SC_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace specconv::test

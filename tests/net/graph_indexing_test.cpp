// Choices and indices from the data, in a layer that trains.
#include "host/model/owned_graph.hpp"
#include "support.hpp"

namespace specconv::test {
namespace {

using host::OwnedGraph;
using Sizes = OwnedGraph::Sizes;

// A graph from "x" to "y", after a convolution to three channels.
class Indexer {
 public:
  Indexer() {
    graph_.set_opset(21);
    graph_.add_input(graph_.make_tensor("x", SC_ELEMENT_FLOAT32, Sizes{-1, 3, 6, 4}));
    graph_.add_output("y");
    add("Constant", {}, {"two"}, {{"value_ints", Sizes{2}}});
  }

  void add(const char* op, const OwnedGraph::Names& inputs, const OwnedGraph::Names& outputs,
           const std::vector<OwnedGraph::Attribute>& attributes = {}) {
    graph_.add_node(op, "", inputs, outputs, attributes);
  }

  Spec spec() {
    view_ = graph_.view();
    sc_layer holder = layer(SC_LAYER_GRAPH);
    holder.graph = &view_;
    return {{conv(3, 3), holder, linear(3)}};
  }

 private:
  OwnedGraph graph_;
  sc_graph view_{};
};

void expect_gradients_to_match(Indexer& op) {
  TestNet<double> t(op.spec());
  ASSERT_EQ(t.planned, SC_OK) << t.message();
  ASSERT_EQ(t.differentiate(), SC_OK) << t.message();
  const std::vector<double> gradient = t.gradient;
  std::vector<double> slopes;
  for (double& weight : t.weights) {
    constexpr double kStep = 1e-7;
    const auto loss_after = [&](double change) {
      weight += change;
      EXPECT_EQ(t.predict(), SC_OK);
      return t.result.loss;
    };
    const double above = loss_after(kStep);
    slopes.push_back((above - loss_after(-2 * kStep)) / (2 * kStep));
    weight += kStep;
  }
  EXPECT_LT(relative_error(gradient, slopes), 1e-6);
}

TEST(GraphIndexing, GradientsMatchFiniteDifferences) {
  Indexer op;
  op.add("Sin", {"x"}, {"sine"});
  op.add("Cos", {"x"}, {"cosine"});
  op.add("Less", {"sine", "cosine"}, {"is_less"});
  op.add("Where", {"is_less", "x", "cosine"}, {"chosen"});
  op.add("TopK", {"chosen", "two"}, {"best", "places"});
  op.add("ScatterElements", {"sine", "places", "best"}, {"replaced"}, {{"axis", Sizes{3}}});
  op.add("ScatterElements", {"replaced", "places", "best"}, {"added"},
         {{"axis", Sizes{2}}, {"reduction", "add"}});
  op.add("CumSum", {"added", "two"}, {"y"}, {{"exclusive", Sizes{1}}});
  expect_gradients_to_match(op);
}

TEST(GraphIndexing, ProductsOfDataHaveBothGradients) {
  Indexer op;
  op.add("Constant", {}, {"one"}, {{"value_ints", Sizes{1}}});
  op.add("ReduceMean", {"x", "one"}, {"mean"});
  op.add("Transpose", {"mean"}, {"keys"}, {{"perm", Sizes{0, 1, 3, 2}}});
  op.add("MatMul", {"x", "keys"}, {"scores"});
  op.add("Softmax", {"scores"}, {"shares"});
  op.add("MatMul", {"shares", "x"}, {"y"});
  expect_gradients_to_match(op);
}

TEST(GraphIndexing, AnIndexOutOfRangeFailsTheStepAndLeavesTheWeights) {
  Indexer op;
  op.add("ArgMax", {"x"}, {"rows"}, {{"axis", Sizes{2}}});
  op.add("GatherElements", {"x", "rows"}, {"y"}, {{"axis", Sizes{1}}});
  TestNet<float> t(op.spec());
  ASSERT_EQ(t.planned, SC_OK) << t.message();
  const std::vector<float> before = t.weights;
  EXPECT_EQ(t.train(SC_OPTIMIZER_INIT), SC_INVALID_ARGUMENT);
  EXPECT_NE(t.message().find("out of range for an axis of 3"), std::string::npos) << t.message();
  EXPECT_EQ(t.weights, before);
}

TEST(GraphIndexing, ObliviousModeRefusesEachByName) {
  using Case = std::pair<const char*, OwnedGraph::Names>;
  for (const auto& [name, inputs] :
       {Case{"Less", {"x", "x"}}, Case{"CumSum", {"x", "two"}}, Case{"ArgMax", {"x"}}}) {
    Indexer op;
    op.add(name, inputs, {"y"});
    Spec spec = op.spec();
    spec.option_flags = SC_NET_OBLIVIOUS;
    const TestNet<float> t(spec);
    EXPECT_EQ(t.planned, SC_UNSUPPORTED);
    EXPECT_NE(t.message().find(name + std::string(" would show")), std::string::npos)
        << t.message();
  }
}

}  // namespace
}  // namespace specconv::test

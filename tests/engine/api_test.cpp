// The functions of graph.h and model.h.
#include <specconv/model.h>

#include "network.hpp"

namespace specconv::test {
namespace {

constexpr std::int64_t kChannels = 96;

// relu(x + the sum over x's channels)
Network residual_block() {
  Network network({1, kChannels, 2, 3});
  network.add_constant("w", {kChannels, kChannels, 1, 1}, Floats(kChannels * kChannels, 1));
  network.graph.add_node("Conv", "sum", {"x", "w"}, {"a"});
  network.graph.add_node("Add", "", {"a", "x"}, {"b"});
  network.graph.add_node("Relu", "", {"b"}, {"y"});
  return network;
}

const Floats kOnes(kChannels * 6, 1), kAnswer(kChannels * 6, kChannels + 1);

TEST(Graph, RunsInTheCallersMemoryAndDescribesItsSteps) {
  Network network = residual_block();
  EXPECT_EQ(network.run(kOnes), kAnswer);
  ASSERT_EQ(sc_graph_step_count(network.plan), 2);
  sc_graph_step step = SC_GRAPH_STEP_INIT;
  ASSERT_EQ(sc_graph_describe_step(network.plan, 0, &step, nullptr), SC_OK);
  EXPECT_STREQ(step.name, "sum");
  EXPECT_STREQ(step.work, "Conv+Add+Relu");
  EXPECT_EQ(Sizes(step.shape, step.shape + step.rank), (Sizes{1, kChannels, 2, 3}));
  EXPECT_EQ(sc_graph_describe_step(network.plan, 2, &step, nullptr), SC_INVALID_ARGUMENT);
}

TEST(Graph, AnyAllocationMayFail) {
  Network whole = residual_block();
  ASSERT_EQ(whole.init(), SC_OK);
  for (std::size_t blocks = 0; blocks < whole.blocks.size(); ++blocks) {
    Network network = residual_block();
    network.most_blocks = blocks;
    EXPECT_EQ(network.init(), SC_OUT_OF_MEMORY);
    EXPECT_EQ(network.plan, nullptr);
  }
}

TEST(Graph, ARunChecksItsArgumentsAndCanBeStopped) {
  Network network = residual_block();
  ASSERT_EQ(network.init(), SC_OK);
  sc_context context = network.context();
  Floats y(kOnes.size());
  const void* input = kOnes.data();
  void* const output = y.data();
  const auto run = [&] { return sc_graph_run(network.plan, &input, &output, &context, nullptr); };
  EXPECT_EQ(run(), SC_INVALID_ARGUMENT);
  ASSERT_EQ(sc_graph_prepare(network.plan, &context, nullptr), SC_OK);
  context.should_stop = [](void*) { return 1; };
  EXPECT_EQ(run(), SC_STOPPED);
  --context.workspace_bytes;
  EXPECT_EQ(run(), SC_SHORT_BUFFER);
  input = nullptr;
  EXPECT_EQ(run(), SC_INVALID_ARGUMENT);
}

TEST(Graph, TwoTensorsMayNotShareAName) {
  Network network = residual_block();
  network.graph.add_node("Relu", "", {"x"}, {"a"});
  EXPECT_EQ(network.init(), SC_INVALID_ARGUMENT);
  EXPECT_STREQ(network.error.message, "two tensors are named \"a\"");
}

TEST(Graph, TakesArraysOfStructsFromALaterRelease) {
  Network network = residual_block();
  sc_graph graph = network.graph.view();
  struct {
    sc_node node;
    std::int64_t later = 0;
  } nodes[3];
  for (int i = 0; i < 3; ++i) {
    nodes[i].node = graph.nodes[i];
    nodes[i].node.size = sizeof nodes[i];
  }
  graph.nodes = &nodes[0].node;
  sc_model* model = nullptr;
  ASSERT_EQ(sc_model_create(&graph, nullptr, &model, nullptr), SC_OK);
  network.input.data = kOnes.data();
  Floats y(kOnes.size());
  void* const output = y.data();
  EXPECT_EQ(sc_model_run(model, &network.input, &output, nullptr), SC_OK);
  EXPECT_EQ(y, kAnswer);
  sc_model_destroy(model);

  nodes[2].later = 1;
  EXPECT_EQ(sc_model_create(&graph, nullptr, &model, nullptr), SC_UNSUPPORTED);
  EXPECT_EQ(model, nullptr);
}

TEST(Graph, ALongRefusalEndsWithHowMuchItLeavesOut) {
  Network network({1});
  network.graph.add_node("Tan", "", {"x"}, {"y"});
  for (const std::string key : {"a", "b", "c", "d"})
    network.graph.add_node("Relu", std::string(300, 'n') + key, {"y"}, {key}, {{key, Sizes{1}}});
  const sc_graph graph = network.graph.view();
  sc_model* model = nullptr;
  sc_error error;
  EXPECT_EQ(sc_model_create(&graph, nullptr, &model, &error), SC_UNSUPPORTED);
  EXPECT_EQ(
      error.message,
      "the model needs operators that specconv lacks: Tan. Also, layer \"..." +
          std::string(31, 'n') +
          "a\": Relu with the attribute \"a\" is not supported. `specconv info` names 3 more");
}

TEST(Graph, AnIfIsThreeKindsOfNode) {
  for (const float condition : {0.0F, 1.0F}) {
    Network network({2});
    network.add_constant("condition", {}, {condition});
    network.graph.add_node("If", "", {"condition"}, {"a"});
    network.graph.add_node("Neg", "", {"x"}, {"first"});
    network.graph.add_node("specconv.Else", "", {"a"}, {"b"});
    network.graph.add_node("specconv.EndIf", "", {"b", "first", "x"}, {"y"});
    EXPECT_EQ(network.run({1, 2}), (condition != 0 ? Floats{-1, -2} : Floats{1, 2}));
  }
  Network network({2});
  network.graph.add_node("specconv.EndIf", "", {"x", "x", "x"}, {"y"});
  EXPECT_EQ(network.init(), SC_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace specconv::test

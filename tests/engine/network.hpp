// A graph of one input and one output, planned through the core's own functions.
#pragma once

#include <gtest/gtest.h>
#include <specconv/host.h>

#include <deque>
#include <numeric>
#include <random>

#include "host/model/owned_graph.hpp"

namespace specconv::test {

using Floats = std::vector<float>;
using Sizes = host::OwnedGraph::Sizes;

inline Floats random_floats(const Sizes& shape) {
  Floats values(std::accumulate(shape.begin(), shape.end(), 1L, std::multiplies()));
  std::minstd_rand generator(values.size());
  for (float& value : values) value = std::normal_distribution<float>()(generator);
  return values;
}

inline std::vector<sc_isa> supported_isas() {
  std::vector<sc_isa> all;
  for (sc_isa isa = SC_ISA_SCALAR; sc_isa_name(isa) != nullptr; ++isa) {
    if (sc_host_supports(isa) != 0) all.push_back(isa);
  }
  return all;
}

class Network {
 public:
  explicit Network(const Sizes& shape) : input(graph.make_tensor("x", SC_ELEMENT_FLOAT32, shape)) {
    machine.threads = 3;
    graph.set_opset(21);
    graph.add_input(input);
    graph.add_output("y");
  }

  void add_constant(const char* name, const Sizes& shape, Floats values) {
    graph.add_constant(
        graph.make_tensor(name, SC_ELEMENT_FLOAT32, shape, graph.keep(std::move(values)).data()));
  }

  sc_status init(sc_isa isa = SC_ISA_BASELINE) {
    machine.isa = isa;
    sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
    options.flags = flags;
    options.algorithm = algorithm;
    options.precision = precision;
    options.prepared_cap_bytes = prepared_cap_bytes;
    options.machine = &machine;
    const sc_graph view = graph.view();
    return sc_graph_plan_init(&view, &input, &options, allocate, this, &plan, &error);
  }

  // Just enough workspace, at an odd address.
  sc_context context() {
    workspace_.assign(sc_graph_workspace_bytes(plan) + 1, '\xFF');
    sc_context lent = SC_CONTEXT_INIT;
    lent.workspace = &workspace_[1];
    lent.workspace_bytes = workspace_.size() - 1;
    lent.parallel_for = parallel_for;
    return lent;
  }

  Floats run(const Floats& x, sc_isa isa = SC_ISA_BASELINE) {
    EXPECT_EQ(init(isa), SC_OK) << error.message;
    const std::size_t planned = blocks.size();
    const sc_context lent = context();
    sc_tensor output = SC_TENSOR_INIT;
    EXPECT_EQ(sc_graph_prepare(plan, &lent, &error), SC_OK) << error.message;
    EXPECT_EQ(sc_graph_describe_output(plan, 0, &output, &error), SC_OK) << error.message;
    Floats y = random_floats({output.shape, output.shape + output.rank});
    const void* const from = x.data();
    void* const to = y.data();
    EXPECT_EQ(sc_graph_run(plan, &from, &to, &lent, &error), SC_OK) << error.message;
    EXPECT_EQ(blocks.size(), planned) << "only planning may allocate";
    return y;
  }

  host::OwnedGraph graph;
  sc_tensor input;
  sc_machine machine = SC_MACHINE_INIT;
  std::uint64_t flags = 0;
  sc_algorithm algorithm = SC_ALGORITHM_AUTO;
  std::int64_t precision = SC_PRECISION_FULL;
  std::size_t prepared_cap_bytes = SIZE_MAX;
  sc_parallel_for parallel_for = nullptr;
  sc_graph_plan* plan = nullptr;
  sc_error error{};
  std::deque<std::vector<char>> blocks;
  std::size_t most_blocks = SIZE_MAX;

 private:
  static void* allocate(void* self, std::size_t bytes) {
    auto& network = *static_cast<Network*>(self);
    if (network.blocks.size() >= network.most_blocks) return nullptr;
    return &network.blocks.emplace_back(bytes + 1, '\xFF')[1];
  }

  std::vector<char> workspace_;
};

}  // namespace specconv::test

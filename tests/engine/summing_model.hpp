// A model of one pointwise layer, which adds up the channels of a signal of any length.
#pragma once

#include <specconv/model.h>

#include "network.hpp"

namespace specconv::test {

class SummingModel {
 public:
  explicit SummingModel(const sc_machine& machine) {
    network_.add_constant("w", {kChannels, kChannels, 1}, Floats(kChannels * kChannels, 1));
    network_.graph.add_node("Conv", "", {"x", "w"}, {"y"});
    sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
    options.machine = &machine;
    const sc_graph graph = network_.graph.view();
    EXPECT_EQ(sc_model_create(&graph, &options, &model_, nullptr), SC_OK);
  }
  SummingModel(const SummingModel&) = delete;
  SummingModel& operator=(const SummingModel&) = delete;
  ~SummingModel() { sc_model_destroy(model_); }

  // Whether it runs at this length, and is right.
  bool answers(std::int64_t length) const {
    Floats x(kChannels * length, 1), y(x.size());
    sc_tensor input = network_.input;
    input.shape[2] = length;
    input.data = x.data();
    void* const output = y.data();
    return sc_model_run(model_, &input, &output, nullptr) == SC_OK &&
           y == Floats(y.size(), kChannels);
  }

 private:
  static constexpr std::int64_t kChannels = 64;

  Network network_{{1, kChannels, -1}};
  sc_model* model_ = nullptr;
};

}  // namespace specconv::test

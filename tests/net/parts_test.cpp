// A plan from a few parts gives the whole core's logits, or names what it lacks.
#include <specconv/parts.h>

#include "support.hpp"

namespace specconv::test {
namespace {

class FromParts {
 public:
  FromParts(std::vector<const sc_part*> parts, const Spec& spec, sc_dtype dtype = SC_FLOAT32) {
    parts.push_back(nullptr);
    sc_net_description description = SC_NET_DESCRIPTION_INIT;
    description.dtype = dtype;
    std::copy(spec.input.begin(), spec.input.end(), description.input_shape);
    description.layers = spec.layers.data();
    description.layer_count = static_cast<std::int32_t>(spec.layers.size());
    sc_machine machine = SC_MACHINE_INIT;
    machine.isa = spec.isa;
    sc_net_options options = SC_NET_OPTIONS_INIT;
    options.mode = spec.mode;
    options.algorithm = spec.algorithm;
    options.batch = spec.batch;
    options.machine = &machine;
    memory_.resize(sc_net_bytes_from(parts.data(), &description));
    planned = sc_net_init_from(parts.data(), &description, &options, memory_.data(), memory_.size(),
                               &net_, &error);
  }

  std::vector<float> logits_for(const TestNet<float>& whole) const {
    sc_net_info info = SC_NET_INFO_INIT;
    EXPECT_EQ(sc_net_describe(net_, &info, nullptr), SC_OK);
    std::vector<std::byte> workspace(info.workspace_bytes);
    sc_context context = SC_CONTEXT_INIT;
    context.workspace = workspace.data();
    context.workspace_bytes = workspace.size();
    std::vector<float> logits(whole.logits.size());
    sc_batch batch = whole.batch;
    batch.logits = logits.data();
    EXPECT_EQ(sc_net_predict(net_, whole.weights.data(), &batch, nullptr, &context, nullptr),
              SC_OK);
    return logits;
  }

  sc_status planned;
  sc_error error = {};

 private:
  std::vector<std::byte> memory_;
  sc_net* net_ = nullptr;
};

Spec every_kind() {
  Spec spec{{named("a", conv(4, 3, 1)), layer(SC_LAYER_BATCH_NORM), layer(SC_LAYER_RELU, "b"),
             add("a", "b"), layer(SC_LAYER_TANH, "c"), layer(SC_LAYER_GLOBAL_AVERAGE_POOL),
             layer(SC_LAYER_SIGMOID, "d"), add("c", "d"), add("input", nullptr),
             layer(SC_LAYER_LAYER_NORM), pool(SC_LAYER_MAX_POOL, 2), conv(5, 3, 1),
             pool(SC_LAYER_AVERAGE_POOL, 2), dropout(0.5), linear(3)}};
  spec.layers[7].kind = SC_LAYER_MULTIPLY;
  spec.layers[8].kind = SC_LAYER_CONCAT;
  spec.mode = SC_NET_INFERENCE;
  return spec;
}

std::vector<const sc_part*> every_layer_and(const sc_part& solver) {
  return {&sc_part_conv,
          &sc_part_max_pool,
          &sc_part_average_pool,
          &sc_part_global_average_pool,
          &sc_part_relu,
          &sc_part_tanh,
          &sc_part_curves,
          &sc_part_batch_norm,
          &sc_part_layer_norm,
          &sc_part_add,
          &sc_part_multiply,
          &sc_part_concat,
          &sc_part_dropout,
          &sc_part_in_place,
          &solver};
}

TEST(Parts, EachSolverGivesTheWholeCoresLogits) {
  const std::pair<const sc_part*, sc_algorithm> solvers[] = {
      {&sc_part_in_place, SC_ALGORITHM_AUTO},
      {&sc_part_direct, SC_ALGORITHM_DIRECT},
      {&sc_part_winograd, SC_ALGORITHM_WINOGRAD},
      {&sc_part_fft, SC_ALGORITHM_FFT},
      {&sc_part_phasor, SC_ALGORITHM_PHASOR}};
  Spec spec = every_kind();
  for (const sc_isa isa : supported_isas()) {
    for (const auto& [solver, algorithm] : solvers) {
      for (const std::int64_t batch : {1, 19}) {
        spec.isa = isa;
        spec.algorithm = algorithm;
        spec.batch = batch;
        TestNet<float> whole(spec);
        ASSERT_EQ(whole.predict(), SC_OK) << whole.message();
        const FromParts few(every_layer_and(*solver), spec);
        ASSERT_EQ(few.planned, SC_OK) << few.error.message;
        EXPECT_LT(relative_error(few.logits_for(whole), whole.logits), 3e-5) << algorithm;
      }
    }
  }
}

TEST(Parts, RandomNetworksFitInTheirBytesAndGiveTheWholeCoresLogits) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Spec spec = random_spec(random);
    spec.mode = SC_NET_INFERENCE;
    TestNet<float> whole(spec);
    ASSERT_EQ(whole.predict(), SC_OK) << whole.message();
    const FromParts few(every_layer_and(round % 2 == 0 ? sc_part_in_place : sc_part_direct), spec);
    ASSERT_EQ(few.planned, SC_OK) << round << ": " << few.error.message;
    EXPECT_LT(relative_error(few.logits_for(whole), whole.logits), 3e-5) << round;
  }
}

TEST(Parts, LongRunsOfOneKindFitInTheirBytes) {
  for (const sc_layer& repeated : layers_that_keep_their_shape()) {
    Spec spec = long_run_of(repeated);
    spec.mode = SC_NET_INFERENCE;
    const FromParts few(every_layer_and(sc_part_in_place), spec);
    EXPECT_EQ(few.planned, SC_OK) << repeated.kind << ": " << few.error.message;
  }
}

TEST(Parts, WhatTheyLackIsRefused) {
  const Spec spec = every_kind();
  const std::vector<const sc_part*> parts = every_layer_and(sc_part_in_place);
  for (std::size_t missing = 0; missing + 2 < parts.size(); ++missing) {
    std::vector<const sc_part*> fewer = parts;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(missing));
    EXPECT_EQ(FromParts(fewer, spec).planned, SC_UNSUPPORTED) << missing;
  }
  EXPECT_EQ(FromParts({parts.begin(), parts.end() - 2}, spec).planned, SC_UNSUPPORTED);
  EXPECT_EQ(FromParts(parts, spec, SC_FLOAT64).planned, SC_UNSUPPORTED);
  Spec other = spec;
  other.algorithm = SC_ALGORITHM_FFT;
  EXPECT_EQ(FromParts(parts, other).planned, SC_UNSUPPORTED);
  other = spec;
  other.mode = SC_NET_TRAINING;
  EXPECT_EQ(FromParts(parts, other).planned, SC_UNSUPPORTED);
}

}  // namespace
}  // namespace specconv::test

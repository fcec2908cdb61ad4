// Every refusal has a status and a message that names the cause.
#include "support.hpp"

namespace specconv::test {
namespace {

void expect_refusal(sc_status got, const TestNet<float>& t, sc_status status, const char* words) {
  EXPECT_EQ(got, status) << words;
  EXPECT_NE(t.message().find(words), std::string::npos) << t.message();
}

void expect_no_plan(const Spec& spec, sc_status status, const char* words) {
  const TestNet<float> t(spec);
  expect_refusal(t.planned, t, status, words);
  EXPECT_EQ(t.net, nullptr);
}

TEST(BadNetworks, ImpossibleShapes) {
  const sc_layer last = linear(2);
  expect_no_plan({{named("wide", conv(4, 7)), last}}, SC_INVALID_SHAPE,
                 "layer \"wide\": its 7x7 kernel does not fit in its input of 2x8x6");
  expect_no_plan({{conv(4, 3)}}, SC_INVALID_SHAPE, "ends with 4x6x4 values");
  expect_no_plan({{conv(4, 3), add(nullptr, "input"), last}}, SC_INVALID_SHAPE,
                 "layer 1: 4x6x4 cannot be added to 2x8x6");
  expect_no_plan({{last}, {1, 0, 5}}, SC_INVALID_SHAPE, "1x0x5");
  sc_layer odd = conv(3, 3);
  odd.groups = 2;
  expect_no_plan({{odd, last}}, SC_INVALID_SHAPE, "2 groups");
  static constexpr std::uint8_t kTable[5] = {};
  odd = conv(3, 3);
  odd.connections = kTable;
  odd.connections_bytes = sizeof kTable;
  expect_no_plan({{odd, last}}, SC_INVALID_SHAPE, "5 entries but must be 3x2");
}

TEST(BadNetworks, FaultyGraphsAndSettings) {
  const sc_layer last = linear(2);
  expect_no_plan({{}}, SC_INVALID_ARGUMENT, "0 layers");
  expect_no_plan({{named("a", last, "b")}}, SC_INVALID_ARGUMENT, "no earlier layer is named \"b\"");
  expect_no_plan({{named("a", last, "a")}}, SC_INVALID_ARGUMENT, "no earlier layer");
  expect_no_plan({{named("a", last), named("a", last)}}, SC_INVALID_ARGUMENT, "already taken");
  expect_no_plan({{last, named("b", last, "input")}}, SC_INVALID_ARGUMENT, "nothing reads");
  expect_no_plan({{layer(99)}}, SC_INVALID_ARGUMENT, "unknown kind 99");
  expect_no_plan({{dropout(1), last}}, SC_INVALID_ARGUMENT, "rate");
  expect_no_plan({{conv(2, 3, 0, -1), last}}, SC_INVALID_ARGUMENT, "stride is -1");
  expect_no_plan({{layer(SC_LAYER_GLOBAL_AVERAGE_POOL)}}, SC_INVALID_ARGUMENT, "no parameters");
  expect_no_plan({{layer(SC_LAYER_BATCH_NORM), last}, {2, 8, 6}, 4, SC_SCHEDULE_SHARDS},
                 SC_UNSUPPORTED, "whole batch");
  Spec forced{{named("big", conv(2, 21, 10)), last}, {1, 30, 30}};
  forced.algorithm = SC_ALGORITHM_WINOGRAD;
  expect_no_plan(forced, SC_UNSUPPORTED, "layer \"big\": ");
}

TEST(BadNetworks, SizesPastTheLimits) {
  const sc_layer last = linear(2);
  expect_no_plan({{last}, {INT64_MAX, INT64_MAX, 3}}, SC_TOO_LARGE, "limit");
  expect_no_plan({{last}, {1 << 20, 1 << 20, 1 << 20}}, SC_TOO_LARGE, "limit");
  expect_no_plan({{conv(1 << 20, 1), last}, {1, 64, 64}}, SC_TOO_LARGE, "1048576x64x64");
  expect_no_plan({{linear(1 << 20), linear(1 << 20)}}, SC_TOO_LARGE, "weights; the limit is");
  expect_no_plan({{linear(INT32_MAX)}}, SC_TOO_LARGE, "outputs is 2147483647");
  expect_no_plan({std::vector(SC_MAX_LAYERS + 1, last)}, SC_TOO_LARGE, "1025 layers");
  expect_no_plan({{last}, {1, 1, 1}, SC_MAX_BATCH + 1}, SC_TOO_LARGE, "batch is 65537");
}

TEST(BadNetworks, ShortOrMissingMemory) {
  const sc_layer only = linear(2);
  sc_net_description description = {
      sizeof description, SC_FLOAT32, 0, {1, 1, 1}, &only, 1, 0, {}, {}};
  std::vector<char> memory(sc_net_bytes(&description) - 1);
  sc_net* net = nullptr;
  EXPECT_EQ(sc_net_init(&description, nullptr, memory.data(), memory.size(), &net, nullptr),
            SC_SHORT_BUFFER);
  EXPECT_EQ(sc_net_init(nullptr, nullptr, memory.data(), memory.size(), &net, nullptr),
            SC_INVALID_ARGUMENT);
  EXPECT_EQ(sc_net_predict(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr),
            SC_INVALID_ARGUMENT);
}

TEST(BadSteps, ChangeNothingAndSayWhy) {
  const auto expect_no_step = [](const auto& spoil, sc_status status, const char* words) {
    TestNet<float> t({{conv(3, 3), linear(10)}});
    sc_optimizer optimizer = SC_OPTIMIZER_INIT;
    const std::vector<float> before = t.weights;
    spoil(t, optimizer);
    expect_refusal(t.train(optimizer), t, status, words);
    EXPECT_EQ(t.weights, before);
  };
  expect_no_step([](auto& t, auto&) { t.labels[18] = 10; }, SC_INVALID_ARGUMENT,
                 "image 18 has label 10");
  expect_no_step([](auto& t, auto&) { t.labels[0] = -1; }, SC_INVALID_ARGUMENT, "label -1");
  expect_no_step([](auto& t, auto&) { t.batch.labels = nullptr; }, SC_INVALID_ARGUMENT, "labels");
  expect_no_step([](auto& t, auto&) { t.batch.images = nullptr; }, SC_INVALID_ARGUMENT, "images");
  expect_no_step([](auto& t, auto&) { ++t.batch.count; }, SC_INVALID_SHAPE, "20 images");
  expect_no_step([](auto& t, auto&) { --t.context.workspace_bytes; }, SC_SHORT_BUFFER, "workspace");
  expect_no_step([](auto&, auto& o) { o.learning_rate = std::nan(""); }, SC_INVALID_ARGUMENT,
                 "rate");
  expect_no_step([](auto&, auto& o) { o.momentum = 1; }, SC_INVALID_ARGUMENT, "momentum");
  expect_no_step([](auto&, auto& o) { o.epsilon = 0; }, SC_INVALID_ARGUMENT, "epsilon");
}

TEST(BadSteps, AnInferencePlanCannotTrain) {
  TestNet<float> t({{linear(2)}, {1, 1, 1}, 1, SC_SCHEDULE_AUTO, SC_NET_INFERENCE});
  expect_refusal(t.train(SC_OPTIMIZER_INIT), t, SC_INVALID_ARGUMENT, "SC_NET_TRAINING");
}

}  // namespace
}  // namespace specconv::test

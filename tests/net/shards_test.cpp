// What is particular to running in shards.
#include <specconv/conv.h>

#include "support.hpp"

namespace specconv::test {
namespace {

TEST(Shards, InferenceWithBatchNormGivesTheOtherSchedulesLogits) {
  const sc_layer norm = layer(SC_LAYER_BATCH_NORM);
  Spec s{{named("a", conv(5, 3, 1)), conv(5, 3, 1), named("b", norm), add("a", "b"),
          layer(SC_LAYER_RELU), linear(3), norm}};
  s.mode = SC_NET_INFERENCE;
  TestNet<double> chosen(s);
  ASSERT_EQ(chosen.predict(), SC_OK);
  EXPECT_EQ(chosen.info.schedule, SC_SCHEDULE_LAYERS);
  s.schedule = SC_SCHEDULE_SHARDS;
  TestNet<double> sharded(s);
  ASSERT_EQ(sharded.predict(), SC_OK);
  EXPECT_EQ(sharded.info.schedule, SC_SCHEDULE_SHARDS);
  EXPECT_LT(relative_error(sharded.logits, chosen.logits), 1e-12);
}

TEST(Shards, ManyThreadsGetSmallOnesAndTheSameGradientOfAnyPartOfTheBatch) {
  Spec s{{conv(5, 3), dropout(0.25), layer(SC_LAYER_RELU), linear(3)}, {2, 8, 6}, 64};
  s.threads = 1;
  TestNet<float> one(s);
  if (one.info.schedule != SC_SCHEDULE_SHARDS) GTEST_SKIP() << "this CPU has no vectors";
  s.threads = 64;
  TestNet<float> many(s);
  static std::int32_t first_tasks;
  many.context.parallel_for = [](void*, std::int32_t count, sc_task task, void* argument) {
    if (first_tasks == 0) first_tasks = count;
    while (count-- > 0) task(argument, count);
  };
  for (const std::int64_t count : {64, 37}) {
    first_tasks = 0;
    for (TestNet<float>* t : {&one, &many}) {
      t->batch.count = count;
      ASSERT_EQ(t->differentiate(), SC_OK);
    }
    EXPECT_EQ(first_tasks, count);
    EXPECT_LT(relative_error(many.gradient, one.gradient), 1e-5);
  }
}

TEST(Shards, OnlyTheFirstWorkerTimesPhases) {
  static std::int32_t worker;
  static int readings[2];
  readings[0] = readings[1] = 0;
  TestNet<float> t({{conv(3, 3), linear(2)}, {2, 8, 6}, 40, SC_SCHEDULE_SHARDS});
  double phase_times[SC_CONV_PHASES] = {};
  t.context.phase_times = phase_times;
  t.context.clock = [] { return static_cast<double>(++readings[worker]); };
  t.context.parallel_for = [](void*, std::int32_t count, sc_task task, void* argument) {
    for (worker = 0; worker < count; ++worker) task(argument, worker);
    worker = 0;
  };
  ASSERT_EQ(t.differentiate(), SC_OK);
  EXPECT_GT(phase_times[SC_CONV_PHASE_PRODUCT], 0);
  EXPECT_EQ(readings[1], 0);
}

}  // namespace
}  // namespace specconv::test

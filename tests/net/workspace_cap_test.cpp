// A plan under a workspace cap gives the same gradient in less memory, or says that it cannot.
#include "support.hpp"

namespace specconv::test {
namespace {

TEST(WorkspaceCap, IsKeptOrRefused) {
  for (const std::int32_t schedule : {SC_SCHEDULE_SHARDS, SC_SCHEDULE_LAYERS}) {
    for (const sc_algorithm algorithm : {SC_ALGORITHM_DIRECT, SC_ALGORITHM_FFT}) {
      Spec spec{{conv(6, 5, 2), layer(SC_LAYER_TANH), conv(96, 5), linear(3)}, {1, 14, 14}};
      spec.schedule = schedule;
      spec.algorithm = algorithm;
      TestNet<double> uncapped(spec);
      ASSERT_EQ(uncapped.differentiate(), SC_OK);
      int planned = 0;
      for (const std::size_t percent : {100, 99, 90, 80, 70, 50, 30, 1}) {
        spec.workspace_cap_bytes = uncapped.info.workspace_bytes * percent / 100;
        TestNet<double> t(spec);
        if (t.planned != SC_OK) {
          EXPECT_EQ(t.planned, SC_UNSUPPORTED);
          EXPECT_NE(t.message().find("does not fit in a workspace"), std::string::npos);
          continue;
        }
        ++planned;
        EXPECT_LE(t.info.workspace_bytes, spec.workspace_cap_bytes);
        ASSERT_EQ(t.differentiate(), SC_OK);
        EXPECT_LT(relative_error(t.gradient, uncapped.gradient), 1e-12) << percent;
      }
      EXPECT_GE(planned, 2);
      EXPECT_LT(planned, 8);
    }
  }
}

}  // namespace
}  // namespace specconv::test

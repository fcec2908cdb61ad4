// kernels/table.hpp, and the checks that the other tests rest on.
#include <gtest/gtest-spi.h>

#include "trial.hpp"

namespace specconv::kernels {
namespace {

TEST(Table, EachPartHasTheLanesOfItsInstructionSet) {
  run_trials(1, []<class T>(Trial<T>& t) {
    const Index bytes = t.isa == SC_ISA_AVX512   ? 64
                        : t.isa == SC_ISA_AVX2   ? 32
                        : t.isa == SC_ISA_SCALAR ? sizeof(T)
                                                 : 16;
    EXPECT_EQ(t.lanes, bytes / Index{sizeof(T)});
    EXPECT_EQ(t.kernels.transfers.lanes, t.lanes);
    EXPECT_LE(t.lanes, kMaxLanes);
  });
}

// A trial that expects out[1] to become 1, of a kernel that writes `value` to out[at].
void try_writing(Index at, float value) {
  Trial<float> trial(kBaselineIsa, 0);
  Array<float>& out = trial.poisoned("out", 3);
  out.data()[1] = 1;
  out.data()[at] = value;
  out.add_term(1, 1);
}

TEST(Trials, FindAWrongValueAndAStrayWrite) {
  try_writing(1, 1.0000001F);
  EXPECT_NONFATAL_FAILURE(try_writing(1, 1.00001F), "out[1] is 1.0");
  EXPECT_NONFATAL_FAILURE(try_writing(1, static_cast<float>(kNan)), "not within");
  EXPECT_NONFATAL_FAILURE(try_writing(2, 0), "not to be written");
  EXPECT_NONFATAL_FAILURE(try_writing(-1, 0), "before its start");
}

}  // namespace
}  // namespace specconv::kernels

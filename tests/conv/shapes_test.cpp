// Shapes that random draws are too small, or too unlikely, to reach.
#include <gtest/gtest.h>

#include "support/conv_case.hpp"
#include "support/runner.hpp"

namespace conv_test {
namespace {

void check_in_both_layouts(ConvCase test) {
  test.expect_each_algorithm_matches_reference();
  test.layout(Layout::kChannelsLast).threads(3).expect_each_algorithm_matches_reference();
}

TEST(Shapes, OneElement) { check_in_both_layouts(ConvCase().input(1, 1, 1).kernel(1, 1)); }

TEST(Shapes, ThreeChannelsToSixtyFour) {
  check_in_both_layouts(ConvCase().input(2, 3, 13, 9).kernel(64, 3, 3).padding(1));
}

TEST(LargeShapes, TheLayersOfLeNet5) {
  check_in_both_layouts(ConvCase().input(17, 1, 28, 28).kernel(6, 5).padding(2));
  check_in_both_layouts(ConvCase().input(17, 6, 14, 14).kernel(16, 5));
  check_in_both_layouts(ConvCase().input(17, 16, 5, 5).kernel(120, 5));
}

TEST(Shapes, AnEmptyBatchHasZeroWeightAndBiasGradients) {
  check_in_both_layouts(ConvCase().input(0, 5, 8, 8).kernel(7, 3).padding(1));
}

TEST(Shapes, PaddingWiderThanTheKernel) {
  check_in_both_layouts(
      ConvCase().input(2, 5, 6, 7).kernel(4, 3, 2).padding_before(40, 0).padding_after(3, 50));
}

TEST(Shapes, NoWindowMeetsTheImage) {
  check_in_both_layouts(ConvCase().input(2, 3, 1, 4).kernel(4, 2, 3).dilation(4, 1).padding(2, 0));
  check_in_both_layouts(ConvCase().input(2, 3, 2).kernel(4, 1).stride(5).padding(3));
}

TEST(Shapes, KernelLargerThanTheImage) {
  check_in_both_layouts(ConvCase().input(3, 18, 7, 7).kernel(18, 31).padding(15).groups(18));
}

TEST(Shapes, StrideWiderThanTheKernel) {
  check_in_both_layouts(ConvCase().input(2, 9, 23, 30).kernel(17, 1, 3).stride(2, 7));
}

TEST(Shapes, PatchEmbedding) {
  check_in_both_layouts(ConvCase().input(2, 3, 48, 64).kernel(24, 16).stride(16));
}

TEST(LargeShapes, StridedStem) {
  check_in_both_layouts(ConvCase().input(1, 3, 67, 67).kernel(20, 11).stride(4).padding(2));
}

TEST(Shapes, WideDilation) {
  check_in_both_layouts(ConvCase().input(1, 8, 33, 33).kernel(8, 3).dilation(24).padding(24));
  check_in_both_layouts(
      ConvCase().input(1, 4, 3000).kernel(6, 2).dilation(512).padding_before(512));
}

TEST(LargeShapes, HundredsOfChannels) {
  check_in_both_layouts(ConvCase().input(1, 200, 4, 5).kernel(136, 3).padding(1));
}

TEST(LargeShapes, LargeDenseKernel) {
  check_in_both_layouts(ConvCase().input(1, 17, 20, 20).kernel(18, 9).padding(4));
}

TEST(LargeShapes, LargeDepthwiseKernel) {
  check_in_both_layouts(ConvCase().input(1, 17, 30, 26).kernel(17, 31).padding(15).groups(17));
}

TEST(LargeShapes, OneLargeImageOfOneChannel) {
  check_in_both_layouts(ConvCase().input(1, 1, 301, 283).kernel(1, 7).padding(3));
}

TEST(LargeShapes, KernelWiderThanAnyTile) {
  check_in_both_layouts(ConvCase().input(1, 1, 150, 160).kernel(2, 141, 150));
}

TEST(LargeShapes, Volume) {
  check_in_both_layouts(ConvCase().input(1, 4, 12, 14, 11).kernel(5, 5).padding(2));
}

TEST(LargeShapes, LongSignal) {
  check_in_both_layouts(ConvCase().input(1, 1, 100'000).kernel(1, 65).padding_before(64));
}

TEST(LargeShapes, LongFilter) {
  ConvCase test = ConvCase().input(1, 1, 3000).kernel(2, 1025).padding(512);
  test.expect_each_algorithm_matches_reference();
  test.dtype(SC_FLOAT64).padding(0).kernel(1, 2500).expect_each_algorithm_matches_reference();
}

TEST(LargeShapes, LongGroupedFilter) {
  check_in_both_layouts(ConvCase().input(2, 12, 150).kernel(12, 128).padding(64).groups(2));
}

TEST(LargeShapes, FilterOfTwoHundredThousandTaps) {
  ConvCase().input(1, 1, 200'040).kernel(1, 200'000).expect_each_algorithm_matches_reference();
}

// A running float32 sum of this many terms would break the bounds.
TEST(LargeShapes, GradientsThatSumAMillionTerms) {
  ConvCase test = ConvCase().input(256, 1, 64, 64).kernel(1, 2, 1);
  test.passes(SC_PASS_WEIGHT_GRAD | SC_PASS_BIAS_GRAD).expect_each_algorithm_matches_reference();
}

TEST(Shapes, BiasGradientsOfManyChannelsAndOfLongPlanes) {
  check_in_both_layouts(ConvCase().input(2, 1, 9, 9).kernel(273, 1).passes(SC_PASS_BIAS_GRAD));
  check_in_both_layouts(ConvCase().input(2, 1, 99, 91).kernel(3, 1).passes(SC_PASS_BIAS_GRAD));
}

TEST(Shapes, OneSampleOnOneThreeAndThirtyTwoThreads) {
  for (const int threads : {1, 3, 32}) {
    ConvCase test = ConvCase().input(1, 20, 21, 19).kernel(24, 3).padding(1);
    test.threads(threads).expect_each_algorithm_matches_reference();
  }
}

TEST(Shapes, WinogradRefusesAKernelOfEightTapsAfterStriding) {
  ConvCase test = ConvCase().input(1, 4, 40, 40).stride(2).algorithm(SC_ALGORITHM_WINOGRAD);
  test.kernel(4, 3, 14).expect_matches_reference();
  const Runner refused(test.kernel(4, 3, 15).spec());
  EXPECT_EQ(refused.status(), SC_UNSUPPORTED);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "winograd", refused.message());
}

}  // namespace
}  // namespace conv_test

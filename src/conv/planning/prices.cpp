// The built-in prices, in cycles. docs/architecture.md says how they are made.
#include "conv/planning/work.hpp"

namespace specconv::conv {
namespace {

struct Price {
  Work work;
  double avx2;    // on AMD Zen 3. Narrower sets, NEON too, have no prices of their own
  double avx512;  // the mean of Zen 3 and Zen 5, but products in place are mostly Zen 3's
};

constexpr Price kBuiltIn[kWorkKinds] = {
    // clang-format off
    {kVisit, 485, 646},
    {kRaggedVisit, 781, 1300},
    {kVectorMove, 6.55, 3.32},
    {kSquareMove, 116, 65.8},
    {kElementMove, 5.07, 3.94},
    {kStagedPoint, 1.54, 0.718},
    {kMaskPoint, 3.19, 1.5},
    {kTile, 106, 86.2},
    {kWinogradPoint, 3.44, 4.2},
    {kFftPoint, 1.02, 2.56},
    {kFftButterfly, 1.33, 1.21},
    {kLargeFftPoint, 6.21, 8.6},
    {kTilePointPastL1, 0.47, 1.23},
    {kTilePointPastL2, 1.27, 1.31},
    {kPolarConversion, 37.7, 40.2},
    {kWeightVector, 2110, 1910},
    {kMultiplyAdd, 0.461, 0.542},
    {kPolarMultiplyAdd, 11.3, 12.1},
    {kOperandLoad, 0.417, 0.403},
    {kOperandLoadPastL1, 0.032, 0.0627},
    {kSumStore, 0.323, 0.238},
    {kContraction, 165, 108},
    {kLaneProduct, 1.96, 1.75},
    {kLaneSum, 0.864, 1.84},
    {kSpectrumLinePastL2, 1.71, 2.63},
    {kSpectrumLinePastL3, 5.37, 5.54},
    {kStreamedLinePastL2, 1.21, 2.42},
    {kStreamedLinePastL3, 42.2, 39},
    {kCrossingLine, 4.3, 29.2},
    {kWeightLinePastL2, 1.43, 2.31},
    {kWeightLinePastL3, 3.54, 4.92},
    {kGradientLinePastL2, 4.36, 7.81},
    {kGradientLinePastL3, 3.1, 3.3},
    {kTensorLine, 4.67, 8.1},
    {kTensorLinePastL3, 16.8, 24.5},
    {kTensorRun, 14.2, 15.9},
    {kUnfetchedTensorLine, 2.53, 3.76},
    {kBarrier, 6300, 2860},
    {kPlacedMultiplyAdd, 0.214, 0.214},
    {kPlacedLoad, 0.824, 0.824},
    {kPlacedVectorLoad, 0.816, 0.816},
    {kPermutation, 0.792, 0.792},
    {kPlacedStridedLoad, 0.188, 0.188},
    {kPlacedBlock, 20.6, 20.6},
    {kPlacedSum, 1.01, 1.01},
    {kPlacedProduct, 412, 412},
    {kPlacedLinePastL1, 0.127, 0.127},
    {kPlacedLinePastL2, 1.28, 1.28},
    {kPlacedOffset, 5.55, 2.5},
    {kPlacedWeightLine, 4.8, 4.8},
    {kTransposedWeights, 6.51, 6.51},
    {kCopiedWeights, 2.8, 2.8},
    {kPlacedTensorLine, 1.07, 1.07},
    {kPlacedTensorLinePastL3, 8.1, 8.1},
    {kExposedTensorLine, 2.36, 2.36},
    {kPlacedTensorRun, 9.66, 9.66},
    {kStripVector, 7.97, 7.97},
    {kPlaneRun, 8.54, 8.54},
    // clang-format on
};

constexpr sc_prices in_order(double Price::*column) {
  sc_prices prices{};
  for (const Price& price : kBuiltIn) prices.cycles[price.work] = price.*column;
  return prices;
}

}  // namespace

const sc_prices& built_in_prices(sc_isa isa) {
  static constexpr sc_prices kAvx2 = in_order(&Price::avx2);
  static constexpr sc_prices kAvx512 = in_order(&Price::avx512);
  return isa == SC_ISA_AVX512 ? kAvx512 : kAvx2;
}

const sc_prices& prices_of(const sc_machine& machine) {
  return machine.prices != nullptr ? *machine.prices : built_in_prices(machine.isa);
}

}  // namespace specconv::conv

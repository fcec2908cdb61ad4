// The cost model: a plan's time is the work on its busiest worker, counted by kind, times a price
// for each kind.
#pragma once

#include <specconv/base.h>

#include <cstddef>

#include "base/arithmetic.hpp"

namespace specconv::conv {

// A point is one vector of a tile, and a line is a cache line. "Past" a cache is a miss in it.
enum Work {
  // Between a tensor and the workspace.
  kVisit,        // locating one vector's box in the tensor, and starting to move it
  kRaggedVisit,  // the same where the lanes have different borders
  kVectorMove,   // a point whose lanes are adjacent in memory
  kSquareMove,   // 256 elements through a transpose in registers
  kElementMove,  // one element on its own
  kStagedPoint,  // clearing or screening a point in the workspace
  kMaskPoint,    // finding or spreading a point's bits of reach

  // Transforms. A pass is the work along one axis.
  kTile,             // starting a transform
  kWinogradPoint,    // a point in one pass
  kFftPoint,         // likewise
  kFftButterfly,     // a point in one of a pass's log2(size) levels
  kLargeFftPoint,    // a point in a pass that is too long for straight-line code
  kTilePointPastL1,  // a point of a tile that overflows the cache
  kTilePointPastL2,
  kPolarConversion,  // a frequency, to magnitude and angle
  kWeightVector,     // locating and moving one run of weight vectors

  // Products.
  kMultiplyAdd,        // of vectors
  kPolarMultiplyAdd,   // with its sine and cosine
  kOperandLoad,        // a vector or a broadcast
  kOperandLoadPastL1,  // the same, from a tile that overflows the cache
  kSumStore,           // a finished vector of sums
  kContraction,        // starting a matrix product
  kLaneProduct,        // a vector in a product that has no matrix
  kLaneSum,            // adding up a vector's lanes

  // Memory.
  kSpectrumLinePastL2,  // that a transform scatters or collects
  kSpectrumLinePastL3,
  kStreamedLinePastL2,  // of spectra that are read or written in order
  kStreamedLinePastL3,
  kCrossingLine,      // that one worker writes and another reads
  kWeightLinePastL2,  // of transformed weights
  kWeightLinePastL3,
  kGradientLinePastL2,  // of their gradient
  kGradientLinePastL3,
  kTensorLine,  // of a caller's tensor, past L2
  kTensorLinePastL3,
  kTensorRun,            // starting a run of adjacent lines in such a tensor
  kUnfetchedTensorLine,  // such a line that no prefetch reached in time
  kBarrier,              // two workers meeting

  // Products on tensors in place.
  kPlacedMultiplyAdd,  // of vectors
  kPlacedLoad,         // a vector or a broadcast
  kPlacedVectorLoad,   // of the left operand
  kPermutation,        // that spreads a member over its group
  kPlacedStridedLoad,  // a broadcast from channels that are not adjacent
  kPlacedBlock,        // starting a block of sums in registers
  kPlacedSum,          // a finished vector of them
  kPlacedProduct,      // starting a product
  kPlacedLinePastL1,   // of the right operand
  kPlacedLinePastL2,
  kPlacedOffset,       // an entry in a table of rows or terms
  kPlacedWeightLine,   // past L2
  kTransposedWeights,  // a vector, packed or unpacked
  kCopiedWeights,      // the same where no transpose is needed
  kPlacedTensorLine,   // of a caller's tensor, past L2
  kPlacedTensorLinePastL3,
  kExposedTensorLine,  // such a line that no arithmetic hides
  kPlacedTensorRun,    // a run of some of a position's channels
  kStripVector,        // copied
  kPlaneRun,           // a run of some of a channel's positions

  kWorkKinds
};

}  // namespace specconv::conv

// Cycles for one of each kind of work.
struct sc_prices {
  double cycles[specconv::conv::kWorkKinds];
};

namespace specconv::conv {

// The prices of the measured CPU that is most like one with this instruction set.
const sc_prices& built_in_prices(sc_isa isa);

// The machine's own, or else the built-in ones.
const sc_prices& prices_of(const sc_machine& machine);

constexpr double real(Index count) { return static_cast<double>(count); }

// Linear between powers of two.
constexpr double log2_of(Index size) {
  int whole = 0;
  while (size >> (whole + 1) != 0) ++whole;
  return whole - 1 + real(size) / real(Index{1} << whole);
}

struct WorkCounts {
  double of[kWorkKinds] = {};

  void add(Work work, double count) { of[work] += count; }
  // Each doubling of the workers adds as much to a barrier as the first did, as in a tree of pairs.
  void add_barriers(double count, int workers) { add(kBarrier, count * log2_of(workers)); }

  double cycles(const sc_prices& prices) const {
    // In a single sum, each addition would wait for the last.
    double parts[4] = {};
#pragma GCC unroll 4
    for (int work = 0; work < kWorkKinds; ++work) parts[work % 4] += of[work] * prices.cycles[work];
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }
};

// The share of accesses that miss a cache, when `distance_bytes` pass between two uses.
constexpr double missing(double distance_bytes, std::size_t cache_bytes) {
  return clamped(distance_bytes / static_cast<double>(cache_bytes + 1) - 0.5, 0.0, 1.0);
}

// Cores differ in speed, so a shared loop waits for the slowest. The model puts that at 8% for up
// to three tasks a worker. From four on, the last quarter of the tasks go to whoever is free, and
// the wait stays that of three tasks: 3 * 8%, or about a quarter of one task.
constexpr double straggler_factor(double tasks_each) {
  constexpr double kWait = 0.08, kTasksThatCannotMove = 3;
  return 1 + kWait / greater(tasks_each / kTasksThatCannotMove, 1.0);
}

}  // namespace specconv::conv

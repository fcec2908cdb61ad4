// The part of an LSTM or a GRU that must go step by step. It has no gradient. The data says how
// many steps there are, so no oblivious plan holds one.
#pragma once

#include "graph/operator.hpp"
#include "kernels/recurrent.hpp"

namespace specconv::ops {

// All but the first two inputs are optional.
struct Recurrence {
  enum Input {
    kFromInput,  // steps, samples, directions, gates x units: what each gate gets from the input
    kWeights,    // directions, gates x units, units
    kBias,       // directions, gates x units
    kPeepholes,  // directions, 3 x units
    kLengths,    // int32, for each sample. Past its length, its results are zeros
    kState,      // directions, samples, units
    kMemory,     // likewise, of an LSTM
    kInputs
  };
  enum Output {
    kStates,  // steps, samples, directions, units
    kLastState,
    kLastMemory  // only of an LSTM
  };
  enum Direction { kForward, kReverse, kBoth };

  bool is_lstm;
  Direction direction;
  kernels::Cell cells[2];  // by direction

  int gates() const { return is_lstm ? 4 : 3; }
  int directions() const { return direction == kBoth ? 2 : 1; }
};
extern const graph::Operator kRecurrence;

}  // namespace specconv::ops

// The primitives for elements of any type. They may branch on values and use them as addresses, so
// no oblivious plan holds one.
#pragma once

#include "kernels/typed.hpp"
#include "ops/primitives/primitives.hpp"

namespace specconv::ops {

using kernels::Exact;

// An Exact operation on A and the optional B and C, which broadcast.
extern const Operator kExactMap;

// These two work along the middle one of three axes. The first gives the running totals of an Exact
// join, or only the last if its output has size 1 there.
extern const Operator kScan;
// The positions of as many of the best elements as the output holds, the very best first.
using Top = kernels::Ranking;
extern const Operator kTop;

// Which element of a table, the first input, meets each of another tensor, the picked one. The
// further inputs are indices that broadcast to that, one for each of the table's axes from
// `first_axis` on. One out of range fails the run.
struct Indexing {
  int first_axis = 0;
  int sources[kMaxRank] = {};  // the table's axis for each of the picked ones, or View::kRepeats
  Exact join = Exact::kCast;   // of a scatter. This one replaces
};
// Its output is the picked tensor.
extern const Operator kGather;
// A copy of the table, joined with the picked tensor, which is its last input.
extern const Operator kScatter;

}  // namespace specconv::ops

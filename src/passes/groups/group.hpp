// A fused group, as those who choose it, place it and run it see it.
//
// Each of three cuts divides the tensors into parts, and a task is one part of each. A worker takes
// a task through all members. If a cut slides, it does so a band at a time:
//
//      first member      second member      third member
//      rows 6 to 9   ->  rows 5 to 8    ->  rows 4 to 7        one band of three 3x3 layers
//
// What never leaves the group lies in rings, which hold only the rows that are still to be read. So
// nothing is computed twice but the seams between parts.
#pragma once

#include "graph/executor.hpp"
#include "ops/builder.hpp"
#include "ops/primitives/primitives.hpp"

namespace specconv::passes {

using namespace ops;

// As in Value::image_axes. A volume's rows and columns are its first two axes.
enum Cut { kSamples, kRows, kColumns, kCuts };
inline constexpr int kNoAxis = -1, kNoCut = -1;

// The positions of an operand that a piece of its node meets, along one cut. Position i meets those
// from (i * stride - before) / divisor to (i * stride + after) / divisor.
struct Reach {
  int axis = kNoAxis;  // without one, all pieces meet all of it
  Index size = 1;      // of that axis
  Index stride = 1, divisor = 1, before = 0, after = 0;

  bool is_identity() const { return stride == 1 && divisor == 1 && before == 0 && after == 0; }

  Range beyond_edges(Range piece) const {
    if (divisor == 1) return {piece.begin * stride - before, (piece.end - 1) * stride + after + 1};
    return {ceil_div(piece.begin * stride - before, divisor),
            ceil_div((piece.end - 1) * stride + after + 1, divisor)};
  }
  Range of(Range piece) const {
    const Range all = beyond_edges(piece);
    return {greater<Index>(all.begin, 0), lesser(all.end, size)};
  }
};

// A worker's memory for a value, and for all that share its memory.
struct Ring {
  Value box;  // with the most that it holds along each cut; its buffer is among the group's
  bool lasts = false;  // from one band to the next
};

struct Operand {
  Reach reach[kCuts];
  int source = -1;  // the member that writes it
  int ring = -1;
};

struct Member {
  Node* node = nullptr;
  const void* attributes = nullptr;  // of the whole node
  std::span<Operand> operands;       // its inputs, then its outputs
  Index size[kCuts] = {1, 1, 1};
  Index granule[kCuts] = {1, 1, 1};  // pieces start and end at multiples of these
  Index band = 0;                    // the most positions along the sliding cut in one piece
  bool is_sink = false;              // some of its results leave the group
  bool runs_once = false;            // whole, after the first piece of the members before it

  std::span<Operand> inputs() const { return operands.first(node->inputs.size()); }
  std::span<Operand> outputs() const { return operands.subspan(node->inputs.size()); }
};

struct Cutting {
  static constexpr Index kTapers = 3;

  Index parts[kCuts] = {1, 1, 1};
  int sliding = kNoCut;
  Index band = 0;
  // 1, or each part of the sliding cut ends in shorter and shorter tasks for whoever is free.
  Index tapers = 1;

  Index tasks() const { return parts[kSamples] * parts[kRows] * parts[kColumns] * tapers; }
  Index pieces_along(int cut) const { return parts[cut] * (cut == sliding ? tapers : 1); }
  bool cuts(int cut) const { return parts[cut] > 1 || cut == sliding; }
};

struct Group : FusedGroup {
  Cutting cutting;
  std::span<Member> members;
  std::span<Ring> rings;
  bool sums_by_worker = false;  // so each must take the same tasks in every run
  // A worker's part of the memory has its rings, and from `notes` on where it stands.
  std::int64_t worker_bytes = 0, notes = 0;
};

inline Value* operand_of(const Node& node, std::size_t number) {
  const std::size_t inputs = node.inputs.size();
  return number < inputs ? node.inputs[number].value : &node.outputs[number - inputs];
}

// After the layout, for a group that has its members. The nodes that are to run in pieces have
// their `whole_shape`, and the owners of memory that are marked `is_piece` become rings.
void split(Builder& builder, Group& group);

}  // namespace specconv::passes

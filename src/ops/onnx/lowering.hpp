// Each of ONNX's operators, in terms of the primitives.
#pragma once

#include "ops/onnx/call.hpp"

namespace specconv::onnx {

inline constexpr std::int64_t kAnyCount = SC_MAX_GRAPH_TENSORS;

struct Lowering {
  const char* op;
  std::int64_t least_inputs, most_inputs;
  Value& (*lower)(Call& call);
  // A bit for each input. Planning needs the values of the first kind, and only the shapes and
  // types of the second. From these a model tells which of its own inputs decide shapes.
  unsigned known = 0, unread = 0;
};

// The operators of one file of this folder. A small device links only the families that it names.
struct Family {
  const char* name;
  std::span<const Lowering> lowerings;
};
extern const Family kActivations, kArithmetic, kIndexing, kMovement, kNormalizations, kProducts,
    kRecurrent, kReductions, kResizing, kSampling, kShapes, kWindows, kQuantization,
    kQuantizedLayers;

// The operators that a reader knows.
struct Vocabulary {
  const Family* families[15] = {};  // the first with an operator wins; any may be null

  // Null for an operator that it lacks.
  const Lowering* find(const char* op) const;
};
// Its first family is null, for a caller's own.
extern const Vocabulary kWholeVocabulary;

// Null for an operator that is not supported.
const char* family_of(const char* op);

}  // namespace specconv::onnx

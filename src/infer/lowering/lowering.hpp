// Each of ONNX's operators, in terms of the strided ones.
#pragma once

#include "infer/call.hpp"

namespace specconv::infer {

inline constexpr std::int64_t kAnyCount = SC_MAX_GRAPH_TENSORS;

struct Lowering {
  const char* op;
  std::int64_t least_inputs, most_inputs;
  Value& (*lower)(Call& call);
};

// One from each file of this folder.
extern const std::span<const Lowering> kActivations, kArithmetic, kMovement, kNormalizations,
    kProducts, kReductions, kResizing, kShapes, kWindows;

// Null for an operator that is not supported.
const Lowering* find_lowering(const char* op);

}  // namespace specconv::infer

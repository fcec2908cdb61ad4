// Contract of the interpreter that takes a few rows of vectors through a whole list of instructions
// at a time. Results pass from one instruction to the next in registers, the accumulator, so
// arithmetic overlaps with the wait for memory, and a list costs little more than its loads and
// stores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/formulas.hpp"

namespace specconv::kernels {

// Below, x is the accumulator, and a, b and c are the instruction's operands.
enum class Action : std::uint8_t {
  kLoad,          // x = a
  kLoadNarrow,    // the same from bfloat16
  kLoadRepeated,  // x = the one number that a has for each row
  kStore,         // a = x
  kStoreNarrow,
  kSum,  // adds each column of x to a, which is one row of float64, and zeros to its next few
  kAdd,  // x = x + a, and so on
  kSub,
  kMul,
  kDiv,
  kMax,
  kMin,
  kGate,
  kSquare,
  kMultiplyAdd,  // x = x * a + b
  kAddProduct,   // x = a * b + x
  kClip,         // these seven are the formula's function of x
  kSwish,
  kSwishSlope,
  kHardSwish,
  kHardSwishSlope,
  kGelu,
  kGeluSlope,
  kFunction,  // any other function of x, by way of the temporary `out`
  kFormula    // any formula of a, b and c, into `out` and x
};

struct Instruction {
  static constexpr std::uint8_t kAbsent = 0xFF;

  Action action;
  std::uint8_t a = kAbsent, b = kAbsent, c = kAbsent, out = kAbsent;
  const Formula* formula = nullptr;
};

// Its element (row, column) is at data + row * row_bytes + column * column_bytes. Columns lie side
// by side, except for Action::kLoadRepeated.
struct OperandRows {
  std::byte* data;
  Index row_bytes, column_bytes;
  bool is_cached = false;  // so not worth prefetching

  SPECCONV_INLINE std::byte* at(Index row, Index column) const {
    return data + row * row_bytes + column * column_bytes;
  }
};

// Instructions number their operands: first those that are given, then from kMostGivenOperands on
// the interpreter's own temporaries. Two that are given may be exactly the same memory.
inline constexpr int kMostGivenOperands = 14, kMostTemporaries = 24;

}  // namespace specconv::kernels

// A program's steps, as instructions for the kernels' interpreter.
#pragma once

#include "ops/primitives/primitives.hpp"

namespace specconv::ops {

// How an input is read, or an output written: one of the Load and Store actions, or the Sum.
struct ProgramEnds {
  std::span<const kernels::Action> inputs, outputs;
};

// Its given operands are the inputs, then the outputs. It points into the program.
class ProgramCode {
 public:
  ProgramCode() = default;
  ProgramCode(const Program& program, const ProgramEnds& ends);

  std::span<const kernels::Instruction> instructions() const { return {list_, count_}; }

 private:
  class Writer;

  // An input takes a load and a store, and a step those and three operations.
  kernels::Instruction
      list_[2 * Program::kMostInputs + 5 * Program::kMostSteps + Program::kMostOutputs];
  std::size_t count_ = 0;
};

}  // namespace specconv::ops

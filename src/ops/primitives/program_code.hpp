// A program's steps, as instructions for the kernels' interpreter.
#pragma once

#include "ops/primitives/primitives.hpp"

namespace specconv::ops {

// Its given operands are the inputs, then the outputs. It points into the program.
struct ProgramCode {
  // An input takes a load and a store, and a step those and three operations.
  kernels::Instruction
      list[2 * Program::kMostInputs + 5 * Program::kMostSteps + Program::kMostOutputs];
  std::size_t count = 0;

  std::span<const kernels::Instruction> instructions() const { return {list, count}; }
};

// Each input is read by one of the Load actions, and each output written by a Store or the Sum.
void write_code(const Program& program, std::span<const kernels::Action> inputs,
                std::span<const kernels::Action> outputs, ProgramCode& code);

}  // namespace specconv::ops

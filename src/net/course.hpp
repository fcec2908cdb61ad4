// What a recipe does at each step of a run. The command and the enclave both follow it.
#pragma once

#include <specconv/net.h>

#include "base/arithmetic.hpp"

namespace specconv::net {

// The enclave's files hold this as it lies in memory.
struct Course {
  std::int64_t steps = 0;
  std::int64_t head_steps = 0;  // the first steps train only the last layer with kernels
  std::int64_t batch = 1;
  std::int64_t shift = 0;
  std::int32_t optimizer = SC_OPTIMIZER_ADAMW;
  std::int32_t one_cycle = 1, shuffle = 1, flip = 0;
  double crop = 1;
  double learning_rate = 0, head_learning_rate = 0, weight_decay = 0, momentum = 0;

  bool trains_head(std::int64_t step) const { return step < head_steps; }

  // The head and then the whole network each have a schedule, and moments, from their own start.
  std::int64_t step_in_phase(std::int64_t step) const {
    return trains_head(step) ? step : step - head_steps;
  }

  // Arrays of the parameters' size that the optimiser keeps.
  int moment_count() const { return optimizer == SC_OPTIMIZER_ADAMW ? 2 : momentum > 0 ? 1 : 0; }

  sc_optimizer optimizer_at(std::int64_t step, void* moments) const {
    sc_optimizer now = SC_OPTIMIZER_INIT;
    now.kind = optimizer;
    now.learning_rate = trains_head(step) ? head_learning_rate : learning_rate;
    const std::int64_t phase = trains_head(step) ? lesser(head_steps, steps) : steps - head_steps;
    if (one_cycle != 0) now.learning_rate *= sc_one_cycle(step_in_phase(step), phase);
    now.weight_decay = weight_decay;
    now.momentum = momentum;
    now.moments = moment_count() > 0 ? moments : nullptr;
    return now;
  }
};

}  // namespace specconv::net

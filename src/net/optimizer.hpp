// SGD and AdamW.
#pragma once

#include <specconv/net.h>

#include "base/scalar.hpp"
#include "kernels/training.hpp"

namespace specconv::net {

// One step's numbers. The caller then sets `wanted`, `parameters` and `gradient`.
template <class T>
kernels::Update<T> update_for(const sc_optimizer& optimizer, std::int64_t earlier_steps,
                              Index parameter_count) {
  const auto steps = static_cast<std::uint64_t>(earlier_steps) + 1;
  kernels::Update<T> update{};
  update.first_moment = static_cast<T*>(optimizer.moments);
  if (optimizer.kind == SC_OPTIMIZER_ADAMW)
    update.second_moment = update.first_moment + parameter_count;
  update.learning_rate = static_cast<T>(optimizer.learning_rate);
  update.weight_decay = static_cast<T>(optimizer.weight_decay);
  update.momentum = static_cast<T>(optimizer.momentum);
  update.beta2 = static_cast<T>(optimizer.beta2);
  update.epsilon = static_cast<T>(optimizer.epsilon);
  update.first_rate = static_cast<T>(1 - optimizer.momentum);
  update.second_rate = static_cast<T>(1 - optimizer.beta2);
  update.first_correction = static_cast<T>(1 / (1 - power(optimizer.momentum, steps)));
  update.second_correction = static_cast<T>(1 / square_root(1 - power(optimizer.beta2, steps)));
  return update;
}

}  // namespace specconv::net

// SGD and AdamW.
#pragma once

#include <specconv/net.h>

#include "base/scalar.hpp"
#include "kernels/training.hpp"

namespace specconv::net {

sc_status read_optimizer(const sc_optimizer* given, sc_optimizer& optimizer, sc_error* error);

// One step of an optimiser, ready to be applied to any range of the parameters.
template <class T>
struct OptimizerStep {
  // The caller then sets the update's `wanted`, `parameters` and `gradient`.
  OptimizerStep(const sc_optimizer& optimizer, std::int64_t earlier_steps, Index parameter_count,
                const kernels::TrainingKernels<T>& kernels) {
    const auto steps = static_cast<std::uint64_t>(earlier_steps) + 1;
    const bool adamw = optimizer.kind == SC_OPTIMIZER_ADAMW;
    kernel = adamw ? kernels.adamw : kernels.sgd;
    update.first_moment = static_cast<T*>(optimizer.moments);
    update.second_moment = adamw ? update.first_moment + parameter_count : nullptr;
    update.learning_rate = static_cast<T>(optimizer.learning_rate);
    update.weight_decay = static_cast<T>(optimizer.weight_decay);
    update.momentum = static_cast<T>(optimizer.momentum);
    update.beta2 = static_cast<T>(optimizer.beta2);
    update.epsilon = static_cast<T>(optimizer.epsilon);
    update.first_rate = static_cast<T>(1 - optimizer.momentum);
    update.second_rate = static_cast<T>(1 - optimizer.beta2);
    update.first_correction = static_cast<T>(1 / (1 - power(optimizer.momentum, steps)));
    update.second_correction = static_cast<T>(1 / square_root(1 - power(optimizer.beta2, steps)));
  }

  void apply(Range range) const { kernel(update, range); }

  kernels::Update<T> update{};
  void (*kernel)(const kernels::Update<T>&, Range);
};

}  // namespace specconv::net

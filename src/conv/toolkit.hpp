// The solvers and kernels that a plan may use. The planner reaches them only through this, so a
// program with a toolkit of its own links no others.
#pragma once

#include <span>

#include "kernels/table.hpp"

namespace specconv::conv {

struct Solver;
struct SweepPlan;
template <class T>
struct SweepTensors;

struct Toolkit {
  std::span<const Solver* const> solvers;
  kernels::Table<float> (*float32)(const Toolkit& toolkit, sc_isa isa);
  kernels::Table<double> (*float64)(sc_isa isa);  // or null
  // run_sweep() of the guards. Null if all of the solvers work in place.
  void (*run_guarded)(const SweepPlan& plan, const kernels::Table<float>& table,
                      const SweepTensors<float>& tensors, const sc_context& context);

  template <class T>
  kernels::Table<T> table(sc_isa isa) const {
    if constexpr (std::is_same_v<T, float>) {
      return float32(*this, isa);
    } else {
      return float64(isa);
    }
  }
};

// In solvers/table.cpp.
extern const Toolkit kWholeToolkit;

}  // namespace specconv::conv

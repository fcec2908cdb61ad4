// The element types that a solver can work with, and those that a plan has kernels for.
#pragma once

#include "kernels/narrow.hpp"

namespace specconv::conv {

// A bit for each sc_dtype.
using TypeSet = unsigned;

constexpr TypeSet set_of(sc_dtype type) { return 1U << type; }
constexpr bool contains(TypeSet set, sc_dtype type) { return (set & set_of(type)) != 0; }

inline constexpr TypeSet kReals = set_of(SC_FLOAT32) | set_of(SC_FLOAT64);
inline constexpr TypeSet kRealsAndBfloat16 = kReals | set_of(SC_BFLOAT16);

// Weights and their gradient always reach a solver in the type of its sums.
struct SolverTypes {
  TypeSet reads;          // the source and the cotangent
  TypeSet multiplies_in;  // the operands of its products are rounded to one of these
  TypeSet writes;         // the destination, whose type the residual has too
};

// The kernels of each narrow type that the machine has and the caller allows, and otherwise null.
// Solvers reach them only through this, so a program that plans in float32 alone links none.
struct NarrowTables {
  const kernels::NarrowKernels* of[kTypeCount] = {};

  TypeSet types() const {
    TypeSet set = 0;
    for (sc_dtype type = 0; type < kTypeCount; ++type) set |= of[type] ? set_of(type) : 0;
    return set;
  }
};

}  // namespace specconv::conv

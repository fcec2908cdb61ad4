// Contract of an operator: a constant table, which is all that the graph knows of it.
#pragma once

#include <specconv/conv.h>

#include "graph/node.hpp"

namespace specconv::conv {
struct Toolkit;
}
namespace specconv::kernels {
struct NarrowKernels;
struct StridedKernels;
}  // namespace specconv::kernels

namespace specconv::graph {

struct Convolver;
struct Frame;
class WeightStore;

// What a graph is planned for, and the code that it may use.
struct Target {
  sc_machine machine = SC_MACHINE_INIT;       // its threads share each node
  sc_element_type type = SC_ELEMENT_FLOAT32;  // that it computes in
  std::int64_t precision = SC_PRECISION_FULL;
  sc_algorithm algorithm = SC_ALGORITHM_AUTO;
  bool training = false;
  bool oblivious = false;
  bool stays_in_cache = false;               // so there are no passes over memory to save
  bool may_form_bands = false;               // which takes more of the plan's memory
  bool widens_float32 = false;               // constants of that type take the target's
  bool prepares_steady_inputs = false;       // where they are a convolution's weights
  std::size_t scratch_cap_bytes = SIZE_MAX;  // on each node's Needs::capped_bytes

  // Nodes reach kernels and solvers only through these, so a program links no others.
  const kernels::StridedKernels* kernels = nullptr;
  const kernels::StridedKernels* float32_kernels = nullptr;  // for constants of that type
  const kernels::NarrowKernels* bfloat16_kernels = nullptr;  // null in full precision
  const Convolver* convolver = nullptr;
  const conv::Toolkit* toolkit = nullptr;
  WeightStore* store = nullptr;  // for constant weights; null leaves them unprepared
};

// The memory that a node asks for.
struct Needs {
  std::int64_t scratch_bytes = 0;   // for the length of one routine
  std::int64_t capped_bytes = 0;    // the part of the scratch that a cap can shrink
  std::int64_t kept_bytes = 0;      // through all pieces
  std::int64_t prepared_bytes = 0;  // from prepare() until its steady inputs change
};

// What a planned convolution says of itself in reports.
struct Method {
  sc_algorithm algorithm = SC_ALGORITHM_AUTO;
  bool rounds_to_int16 = false;
  std::int64_t stored_bytes = 0;  // that it reads from the WeightStore
};

// Each function may be null.
struct Operator {
  const char* name = "";
  std::size_t inputs = 1;  // a node has at least these, with the optional ones left empty
  std::size_t attribute_bytes = 0;
  std::size_t (*state_bytes)(const Target&) = nullptr;
  // Fills in the node's state and needs. It is called again whenever the target changes.
  sc_status (*plan)(const Node&, const Target&, Needs&, sc_error*) = nullptr;

  // See layout.hpp. The first passes the output's wishes on to the inputs. The second gives the
  // output its Place, unless it has one.
  void (*request)(const Node&) = nullptr;
  void (*place)(const Node&) = nullptr;
  bool writes_any_strides = false;  // that keep its output's fastest axis
  // On constants, in planning. Not if it can take far longer than its tensors' sizes suggest.
  bool can_fold = true;
  // Whether the placed node has nothing left to do.
  bool (*is_free)(const Node&) = nullptr;
  // For the first of these passes that it computes.
  Method (*method)(const Node&, const Target&, sc_passes) = nullptr;

  // Routines check no argument, and fail only through Frame::report(). Under an oblivious target,
  // none may branch on a tensor's values, or use one as an index.
  using Routine = void (*)(const Node&, const Frame&);
  Routine prepare = nullptr;
  Routine run = nullptr;
  Routine join_sums = nullptr;  // of all pieces, after the last
};

}  // namespace specconv::graph

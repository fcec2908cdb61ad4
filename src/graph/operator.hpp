// Contract of an operator: a constant table, which is all that the graph knows of it.
#pragma once

#include <specconv/conv.h>

#include <type_traits>

#include "base/choice.hpp"
#include "graph/node.hpp"
#include "kernels/precision.hpp"

namespace specconv::conv {
struct Toolkit;
}

namespace specconv::graph {

template <class P>
struct Frame;

class WeightStore;

// What a graph is planned for.
struct Target {
  sc_machine machine = SC_MACHINE_INIT;  // its threads share each node
  sc_dtype dtype = SC_FLOAT32;
  sc_algorithm algorithm = SC_ALGORITHM_AUTO;
  bool training = false;
  bool accumulates = false;  // a frame may ask for gradients to be added to those of the weights
  bool prepares = false;     // weights are prepared once for many runs
  bool oblivious = false;
  bool allows_bfloat16 = false;              // in products
  std::size_t scratch_cap_bytes = SIZE_MAX;  // on each node's Needs::capped_bytes
  const conv::Toolkit* toolkit = nullptr;    // of a network
  WeightStore* store = nullptr;              // for strided operators' prepared weights

  std::int64_t bytes_of(std::int64_t elements) const {
    return elements * (dtype == SC_FLOAT32 ? 4 : 8);
  }
};

// The memory that a node asks for.
struct Needs {
  std::int64_t scratch_bytes = 0;   // for the length of one routine
  std::int64_t capped_bytes = 0;    // the part of the scratch that a cap can shrink
  std::int64_t saved_bytes = 0;     // from forward to backward
  std::int64_t prepared_bytes = 0;  // from prepare until the weights change
  int kept_inputs = 0;              // backward reads this many of the first inputs
  bool keeps_outputs = false;       // backward reads the outputs
  bool saves_for_update = false;    // `saved` must outlast the whole backward pass
};

// The plan of an operator whose backward pass reads all of its inputs, and needs nothing else.
inline sc_status keep_inputs(const Node& node, const Target&, Needs& needs, sc_error*) {
  needs.kept_inputs = static_cast<int>(node.inputs.size());
  return SC_OK;
}

// Routines check nothing and cannot fail. None may branch on a tensor's values, or use one as an
// index, under an oblivious target.
template <class P>
struct Routines {
  using Routine = void (*)(const Node&, const Frame<P>&);

  Routine prepare = nullptr;  // called if the node asked for prepared bytes
  Routine forward = nullptr;
  // Writes the gradient of each input that needs one. It may overwrite those of the outputs.
  Routine backward = nullptr;
  // Changes weights that are not trained, after a training step. Where `wanted` is zero, it writes
  // them back as they were.
  void (*update)(const Node&, const Frame<P>&, typename P::Storage* weights, Mask wanted) = nullptr;
  // After a stretch in which the node took turns, it completes its sums over all samples.
  Routine join_turns = nullptr;
};

enum class Sharding {
  kSuits,
  kSlower,  // than channels last
  kNever
};

// Each function may be null.
struct Operator {
  const char* name = "";   // ONNX's, where it has the operator
  std::size_t inputs = 1;  // a node has at least these, with the optional ones left empty
  std::size_t attribute_bytes = 0;
  std::size_t (*state_bytes)() = nullptr;

  // Checks the inputs, and corrects the outputs, which start with the first input's shape and
  // layout.
  sc_status (*infer)(const Node&, sc_error*) = nullptr;
  // Fills in the node's state and needs. It is called again whenever the target changes.
  sc_status (*plan)(const Node&, const Target&, Needs&, sc_error*) = nullptr;

  // Of strided operators; see layout.hpp. The first passes the output's wishes on to the inputs.
  // The second gives the output its Place, unless it has one.
  void (*request)(const Node&) = nullptr;
  void (*place)(const Node&) = nullptr;
  bool writes_any_strides = false;  // that keep its output's fastest axis
  // Whether the placed node has nothing left to do.
  bool (*is_free)(const Node&) = nullptr;

  Sharding (*sharding)(const Node&) = nullptr;
  sc_algorithm (*algorithm)(const Node&, sc_passes pass) = nullptr;  // for reports

  // Backward adds Frame::extra_output_grad() itself, which saves a pass over memory.
  bool takes_extra_grad = false;

  struct {
    Routines<Float32> float32;
    Routines<Float64> float64;
  } by_precision = {};

  template <class P>
  const Routines<P>& routines() const {
    if constexpr (std::is_same_v<P, Float32>) {
      return by_precision.float32;
    } else {
      return by_precision.float64;
    }
  }
};

// A copy that links only its forward routine in float32.
constexpr Operator forward_part(Operator op) {
  op.by_precision = {{.forward = op.by_precision.float32.forward}, {}};
  return op;
}

}  // namespace specconv::graph

// Operator::by_precision, from a template of Routines.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none
#define SPECCONV_BY_PRECISION(routines) \
  { routines<Float32>, routines<Float64> }
// NOLINTEND(bugprone-macro-parentheses)

// Contract of the kernels that make one step of an LSTM or a GRU.
#pragma once

#include "base/arithmetic.hpp"
#include "base/isa.hpp"

namespace specconv::kernels {

// ONNX's activations of a gate, with its names and meanings.
struct GateFunction {
  enum Kind {
    kSigmoid,
    kTanh,
    kRelu,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };
  Kind kind;
  double alpha, beta;
};

struct Cell {
  GateFunction gate, candidate, output;  // ONNX's f, g and h. A GRU has no use for the last
  double clip;                           // bounds the magnitudes that the first two are given
  bool couples_gates;                    // an LSTM forgets as much as it takes in
  bool resets_product;                   // a GRU's reset gate follows its product, not the state
};

// out[s * out_stride + r] = the dot product of state s and row r of the weights. Both are read
// where they lie, so nothing has to be packed for a run or kept for a plan.
template <class T>
struct StateProducts {
  Index samples, rows, depth;
  const T* states;
  Index state_stride;
  const T* weights;
  Index weight_stride;
  T* out;
  Index out_stride;
};

// Some of one sample's hidden units. The first four arrays have a row for each gate, in ONNX's
// order, and a gate's input is the sum of the first three.
template <class T>
struct CellStep {
  Range units;
  Index gate_stride;
  const T *from_input, *from_state;
  const T *bias, *peepholes;  // may be null
  const T* state;
  T* memory;            // an LSTM's cell, which is updated; or a GRU's state after its reset gate
  T *next_state, *out;  // both get the result
};

template <class T>
struct RecurrentKernels {
  using Step = void (*)(const Cell& cell, const CellStep<T>& step);

  void (*multiply)(const StateProducts<T>& products);
  Step lstm;
  // Writes only the memory. Unless the cell resets_product, that is the last gate's state.
  Step reset_gru;
  Step gru;
};

#define SPECCONV_DECLARE_TABLE(isa, constant)   \
  namespace isa {                               \
  template <class T>                            \
  const RecurrentKernels<T>& recurrent_table(); \
  }
SPECCONV_FOR_EACH_ISA(SPECCONV_DECLARE_TABLE)
#undef SPECCONV_DECLARE_TABLE

// For a set that is_built().
template <class T>
const RecurrentKernels<T>& recurrent_kernels_for(sc_isa isa) {
#define SPECCONV_FIND_TABLE(name, constant) \
  if (isa == (constant)) return name::recurrent_table<T>();
  SPECCONV_FOR_EACH_ISA(SPECCONV_FIND_TABLE)
#undef SPECCONV_FIND_TABLE
  __builtin_trap();
}

}  // namespace specconv::kernels

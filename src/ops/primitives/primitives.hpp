// The primitives: the operators that every network is lowered to. They take values of any strides,
// and their maker works out their outputs' shapes. They run forward only: a backward pass is more
// nodes of the same kinds. They compute in their target's type; those that only move elements take
// any.
#pragma once

#include "graph/layout.hpp"
#include "kernels/strided.hpp"

namespace specconv::ops {

using namespace graph;
using kernels::Binary;
using kernels::Formula;
using kernels::Function;
using kernels::Reduction;
using kernels::Unary;

// A Formula of A and the optional B and C, which broadcast. The empty formula is a copy.
enum MapInput { kA, kB, kC };
extern const Operator kMap;

// Reads its input where it lies: a transpose, a slice or a broadcast.
struct View {
  static constexpr int kRepeats = -1;

  std::int64_t starts[kMaxRank] = {};  // along the input's axes
  int sources[kMaxRank] = {};          // the input's axis for each of the output's, or kRepeats
  std::int64_t steps[kMaxRank] = {};
  bool stops_gradient = false;

  static View identity(int rank) {
    View view;
    for (int axis = 0; axis < rank; ++axis) view.sources[axis] = axis, view.steps[axis] = 1;
    return view;
  }

  static View broadcast(const Shape& from, const Shape& to) {
    View view = identity(to.rank);
    for (int axis = 0; axis < to.rank; ++axis) {
      const int source = axis + from.rank - to.rank;
      view.sources[axis] = source >= 0 && from[source] == to[axis] ? source : kRepeats;
    }
    return view;
  }
};
extern const Operator kView;

// A view where the input's strides allow one, and otherwise a copy. The second always copies.
extern const Operator kReshape, kReshapedCopy;

// Copies only the inputs that were not written into the output.
struct Concat {
  int axis;
};
extern const Operator kConcat;

// Over the axes along which the output has size 1. A second input holds the centres of squares.
struct Reduce {
  Reduction reduction;
  double factor;  // on the result
};
extern const Operator kReduce;

// Formulas of one shape and sums of their results, in a single pass over memory. It goes a few
// vectors at a time, so that what is not an output stays in registers, or in the L1 cache.
struct Program {
  static constexpr int kMostInputs = 10, kMostOutputs = 4, kMostSteps = 14;
  // An input's number, or kMostInputs plus a step's.
  using Slot = int;
  static constexpr Slot kAbsent = -1;

  struct Step {
    Formula formula;
    Slot operands[3];

    bool operator==(const Step&) const = default;
  };
  struct Output {
    Slot slot;
    bool is_sum = false;  // over the axes along which it has size 1
    double factor = 1;    // on a sum
  };

  Shape shape;
  int step_count = 0;
  Step steps[kMostSteps] = {};
  Output outputs[kMostOutputs] = {};
};
extern const Operator kProgram;

inline bool is_sum_of_program(const Value& value) {
  return value.producer->op == &kProgram &&
         value.shape != value.producer->attributes<Program>().shape;
}

// out[..., i, ...] = sum over t of weights[i][t] * in[..., indices[i][t], ...]. Those come from a
// rule, as a run needs them, so a plan's time and memory do not grow with the axis.
struct Resample {
  int axis;
  int taps = 1;
  bool weighs = false;  // or else it copies elements of any type, with a single tap
  const void* rule = nullptr;
  // Writes the indices of these positions and, if it weighs, their weights.
  void (*find_taps)(const void* rule, Range positions, std::int32_t* indices,
                    double* weights) = nullptr;
};
extern const Operator kResample;

// Each row of A along its last axis is brought to mean 0 and variance 1, times B, plus C.
struct LayerNormalization {
  double epsilon;
};
extern const Operator kLayerNormalization;
// From A, B and the gradient of the output, those of A, B and C. All rows share B and C.
extern const Operator kLayerNormalizationGradient;

// It has no gradient, so it is for inference.
struct Softmax {
  int axis;
  bool takes_logarithm;
};
extern const Operator kSoftmax;

// The last two axes of A and B are matrices, and each pair is multiplied. The other axes are alike.
extern const Operator kMatrixProducts;

// Dropout of the first input. The second is three int64: a seed, the step, and how many samples of
// the batch come before these. The mask depends on those, and not on where elements lie.
struct Dropout {
  double rate;
  std::uint64_t stream;  // tells this node's random numbers from the others'
};
extern const Operator kDropout;

// Along the axes after the channels.
struct Window {
  struct Axis {
    std::int64_t taps = 1, stride = 1, dilation = 1, before = 0, after = 0;

    std::int64_t reach() const { return (taps - 1) * dilation + 1; }
  };
  int rank = 0;
  Axis axis[SC_MAX_RANK] = {};
  int lane_axis = 1;  // whose elements fill a vector: the channels, or in shards the samples
};

struct Pooling {
  Window window;
  bool takes_maximum;  // or else the mean
  bool counts_padding;
};
extern const Operator kPool;
// From X and the gradient of the output, that of X. The first maximum takes all of a tie.
extern const Operator kPoolGradient;

// Y = function(convolution of X with W * scale + bias + residual). The last three are optional.
struct Conv {
  enum Input { kX, kW, kScale, kBias, kResidual, kInputs };
  enum class Kind {
    kForward,
    kTransposed,  // the window is that of the convolution from Y to X
    kProduct      // Y = X times the transpose of W, along the last axis of X
  };

  Kind kind = Kind::kForward;
  Window window = {};
  std::int64_t groups = 1;
  Function function = {};  // one that has_epilogue_for()
  // In inference and without a residual, a hard swish may be multiplied by one and then shifted.
  double gain = 1, offset = 0;

  bool is_pointwise() const {
    bool all = kind == Kind::kForward;
    for (const Window::Axis& axis : window.axis)
      all &= axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
    return all;
  }
  int channel_axis(const Shape& shape) const { return kind == Kind::kProduct ? shape.rank - 1 : 1; }
  int lane_axis(const Shape& shape) const {
    return kind == Kind::kProduct ? shape.rank - 1 : window.lane_axis;
  }
};
extern const Operator kConv;

// From X, W and the gradient of the plain sums, those of X and W: the wanted ones, in that order.
struct ConvGradient {
  enum Input { kX, kW, kOutputGrad, kInputs };

  Conv conv;
  bool wants_x, wants_weights;
};
extern const Operator kConvGradient;

bool has_epilogue_for(Function function);

// Null if the node is no convolution, nor the gradient of one.
inline const Conv* convolution_of(const Node& node) {
  if (node.op->method == nullptr) return nullptr;
  return &node.attributes<Conv>();  // a ConvGradient starts with one
}

}  // namespace specconv::ops

// Every operator, with its inputs and attributes. A program links only those that it names.
//
// X and Y are activations, channels last or in shards. The other inputs are weights, unless said.
#pragma once

#include "graph/operator.hpp"
#include "kernels/layers.hpp"
#include "ops/window.hpp"

namespace specconv::ops {

using namespace graph;

extern const Operator kRelu;
extern const Operator kStraightThroughRelu;  // passes its gradient on unchanged
extern const Operator kTanh;

struct Activation {
  kernels::Curve curve;
  double leak = 0;  // the slope of a leaky ReLU
};
extern const Operator kActivation;

// Each takes two activations.
extern const Operator kAdd;       // of one shape
extern const Operator kMultiply;  // either may be a single pixel, which then repeats
extern const Operator kConcat;    // along the channels

// X, W and an optional B.
struct Conv {
  enum Input { kX, kW, kB };
  Window window = {};
  std::int64_t groups = 1;
};
extern const Operator kConv;
extern const Operator kDense;  // a kConv in shards that is_matrix_product()

// Whether the window of a kConv covers its whole input, as that of a linear layer does.
bool is_matrix_product(const Node& conv);

struct Pooling {
  Window window;            // without dilation
  bool after_relu = false;  // kMaxPool only: X goes through a ReLU first
};
extern const Operator kMaxPool;            // the first maximum wins a tie
extern const Operator kAveragePool;        // padding counts, as zeros
extern const Operator kGlobalAveragePool;  // sets its own window

// Y = relu(normalised X + residual), where the ReLU and the residual, an activation, are optional.
struct BatchNormalization {
  enum Input { kX, kScale, kBias, kMean, kVariance, kResidual };
  double epsilon = 1e-5;
  double rate = 0.1;  // at which the running statistics follow the batch's: 1 - ONNX's momentum
  bool relu = false;
  bool is_fixed = false;  // training too takes the running statistics, and leaves them alone
};
extern const Operator kBatchNormalization;

// Over the channels of each pixel, which must lie side by side.
struct LayerNormalization {
  enum Input { kX, kScale, kBias };
  double epsilon = 1e-5;
};
extern const Operator kLayerNormalization;

struct Dropout {
  double ratio = 0;
  std::uint64_t stream = 0;  // tells this node's random numbers from the others'
};
extern const Operator kDropout;

// For parts.h: the same in float32, channels last, without training or prepared weights.
namespace forward_only {
extern const Operator kConv, kRelu, kTanh, kActivation, kAdd, kMultiply, kBatchNormalization,
    kConcat, kDropout, kLayerNormalization, kMaxPool, kAveragePool, kGlobalAveragePool;
}

}  // namespace specconv::ops

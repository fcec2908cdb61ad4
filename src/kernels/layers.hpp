// Contract of the operators' kernels. None of them branches on a pixel, a weight or a label, or
// uses one as an index. No pointer needs any alignment.
#pragma once

#include <cstdint>

#include "base/arithmetic.hpp"
#include "base/choice.hpp"

namespace specconv::kernels {

// Windows over `planes` images, each [height][width][inner].
struct Pooling {
  Index planes;
  Index inner;
  Index input[2];
  Index output[2];
  Index kernel[2];
  Index stride[2];
  Index padding[2];
  bool after_relu;  // max pooling only: apply ReLU to the input first
};

// c[row][column] = bias[row] + sum over k of a(row, k) * b[k][column], added to c if `accumulate`.
template <class T>
struct DenseProduct {
  Index rows, columns, depth;
  const T* a;
  Index a_row_stride, a_depth_stride;
  const T* b;     // [depth][columns]
  T* c;           // [rows][columns]
  const T* bias;  // or null
  bool accumulate;
};

// to[column * to_stride + row] = from[row * from_stride + column]
template <class T>
struct Transposition {
  Index rows, columns;
  const T* from;
  Index from_stride;
  T* to;
  Index to_stride;
};

// Element [outer][pixel][inner] is kept if the hash of its number reaches the threshold. That is
// first + outer * outer_step + pixel + inner * inner_step, the same in every layout.
struct Dropping {
  Index planes, pixels, inner;
  std::uint32_t first, outer_step, inner_step;
  std::uint64_t key;
  std::uint32_t threshold;
  double scale;  // of what is kept
};

// One vector of samples, for softmax and then cross-entropy, or half the squared distance to the
// one-hot label. A lane whose label is no class has no loss, and a gradient of zero.
template <class T>
struct LossBlock {
  Index classes;
  const T* logits;  // [classes][lanes]
  const T* labels;  // [lanes]; -1 in a lane without a sample
  T* gradient;      // [classes][lanes], or null
  T gradient_scale;
  bool squared;
};

struct LossSums {
  double loss = 0;
  double correct = 0;  // samples whose first largest logit is their label's
};

// y = relu((x - mean) * scale + bias + residual), on [rows][channels].
template <class T>
struct Normalization {
  Index channels;
  const T* x;
  const T* mean;
  const T* scale;
  const T* bias;
  const T* residual;  // or null
  bool relu;
  T* y;
};

// The gradient at the ReLU's input is g = (dy + more_dy) where y > 0.
template <class T>
struct NormalizationGrad {
  const T* dy;
  const T* more_dy;  // or null
  T* g;              // written, and may be dy; null only without a residual and more_dy
  T* dx;
};

// y = (each row of x, brought to mean 0 and variance 1) * scale + bias, on [rows][channels].
template <class T>
struct RowNormalization {
  Index channels;
  const T* x;
  const T* scale;
  const T* bias;
  T epsilon;
};

// Functions of one value, as PyTorch's, whose gradients are computed from their inputs.
enum class Curve { kRelu6, kLeakyRelu, kSigmoid, kHardSigmoid, kSilu, kHardSwish, kGelu };
inline constexpr int kCurves = 7;

template <class T>
struct Update {
  Mask wanted;  // or else every value is written back as it was
  T* parameters;
  const T* gradient;
  T* first_moment;  // null for SGD without momentum
  T* second_moment;
  T learning_rate, weight_decay, momentum;
  T beta2, epsilon;
  T first_rate, second_rate;  // 1 - beta, rounded once
  T first_correction;         // 1 / (1 - beta1^t)
  T second_correction;        // 1 / sqrt(1 - beta2^t)
};

template <class T>
struct LayerKernels {
  // `out` may be either input. Functions of one value ignore `b`, which must still be readable.
  using Pointwise = void (*)(const T* a, const T* b, T* out, Index count);

  Index lanes;
  Pointwise relu, tanh, add;       // each keeps NaN
  Pointwise relu_grad, tanh_grad;  // of the output's gradient and the output
  // Writes the curve at x or, given `out_grad`, that times its slope there.
  void (*curve)(Curve, T leak, const T* x, const T* out_grad, T* out, Index count);
  // On [pixels][inner] and a gate of [inner]: out = a * gate, and the sum over pixels of a * b.
  void (*gate)(const T* a, const T* gate, T* out, Index pixels, Index inner);
  void (*gate_grad)(const T* a, const T* b, T* sums, Index pixels, Index inner);
  void (*dropout)(const Dropping&, const T* in, T* out);
  void (*widen_bytes)(const std::uint8_t* bytes, T* out, Index count);  // to [0, 1]
  // To mean 0 and population deviation 1. A blank image becomes zeros.
  void (*standardize)(T* image, Index count);

  // `choice`, which may be null, has the output's shape and says which tap won: the first largest,
  // counted row by row, or -1 where ReLU gave zero. NaN in a window gives NaN. An average counts
  // padding as zeros. Both gradients overwrite all of `in_grad`.
  void (*max_pool)(const Pooling&, const T* in, T* out, T* choice);
  void (*max_pool_grad)(const Pooling&, const T* out_grad, const T* choice, T* in_grad);
  void (*average_pool)(const Pooling&, const T* in, T* out);
  void (*average_pool_grad)(const Pooling&, const T* out_grad, T* in_grad);

  void (*multiply)(const DenseProduct<T>&);
  void (*transpose)(const Transposition<T>&);
  // sums[i] += the sum of vector i's lanes.
  void (*add_lane_sums)(const T* vectors, T* sums, Index count);
  LossSums (*loss)(const LossBlock<T>&);

  // These add to `sums`, [2][channels], those of x - mean and its square, or those of g and
  // g * (x - mean).
  void (*norm_sums)(const Normalization<T>&, Range rows, T* sums);
  void (*norm_apply)(const Normalization<T>&, Range rows);
  void (*norm_grad_sums)(const Normalization<T>&, const NormalizationGrad<T>&, Range rows, T* sums);
  // Follows norm_grad_sums, whose g it reads:
  // dx = scale * (g - terms[0] - terms[1] * (x - mean)), with `terms` [2][channels].
  void (*norm_grad_apply)(const Normalization<T>&, const NormalizationGrad<T>&, Range rows,
                          const T* terms);

  void (*row_norm)(const RowNormalization<T>&, Range rows, T* y);
  // Adds the gradients of the scale and the bias to `sums`, [2][channels]. `dx` may be null.
  void (*row_norm_grad)(const RowNormalization<T>&, Range rows, const T* dy, T* dx, T* sums);

  // Adds arrays 1 to parts - 1 to array 0, in that order. Returns the result's sum of squares.
  T (*sum_arrays)(T* first, Index stride, int parts, Index count);
  // As torch.optim's, except that a moment close to underflow becomes zero.
  void (*sgd)(const Update<T>&, Range range);
  void (*adamw)(const Update<T>&, Range range);
};

}  // namespace specconv::kernels

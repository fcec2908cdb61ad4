// Batch normalisation. Training has the whole batch, channels last; inference takes shards too.
#include "base/scalar.hpp"
#include "ops/channel_sums.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

using enum BatchNormalization::Input;

// What forward saves: a value for each channel in each array.
template <class T>
struct Statistics {
  static constexpr int kArrays = 4;

  Statistics(const Node& node, T* saved)
      : channels(node.input().shape.channels()),
        mean(saved),
        variance(mean + channels),
        inverse_deviation(variance + channels),
        scale(inverse_deviation + channels) {}

  Index channels;
  T *mean, *variance, *inverse_deviation, *scale;
};

sc_status plan_norm(const Node& node, const Target& target, Needs& needs, sc_error* error) {
  const Shape& shape = node.input().shape;
  if (node.input().layout != Layout::kShard) {
    needs.scratch_bytes = channel_sums_bytes(node, target);
  } else if (!target.training) {
    // One channel's mean, scale and bias, in every lane.
    needs.scratch_bytes = target.bytes_of(3 * shape.samples());
  } else {
    return node.label.failure(error, SC_UNSUPPORTED)
           << "batch normalisation needs the whole batch, so it cannot run in shards";
  }
  needs.saved_bytes = target.bytes_of(Statistics<float>::kArrays * shape.channels());
  needs.saves_for_update = target.training;
  needs.kept_inputs = 3;
  // Without a residual, backward computes the ReLU's input again.
  needs.keeps_outputs = node.attributes<BatchNormalization>().relu && node.has_input(kResidual);
  return SC_OK;
}

template <class P, class T = typename P::Storage>
kernels::Normalization<T> normalization(const Node& node, const Frame<P>& frame) {
  const Statistics<T> saved(node, frame.saved(node));
  return {.channels = saved.channels,
          .x = frame.input(node, kX),
          .mean = saved.mean,
          .scale = saved.scale,
          .bias = frame.input(node, kBias),
          .residual = frame.input(node, kResidual),
          .relu = node.attributes<BatchNormalization>().relu,
          .y = frame.output(node)};
}

template <class P, class T>
void measure_batch(const Node& node, const Frame<P>& frame, const Statistics<T>& saved) {
  const kernels::Normalization<T> norm = normalization(node, frame);
  // Distances from one pixel, the first image's central one, are small enough that a single pass
  // gives the variance without cancellation.
  const Shape& shape = node.input().shape;
  Index centre = 0;
  for (int axis = 2; axis < shape.rank; ++axis) centre = centre * shape[axis] + shape[axis] / 2;
  __builtin_memcpy(saved.mean, norm.x + centre * saved.channels, saved.channels * sizeof(T));
  const T* const sums = sum_over_rows(
      node, frame, [&](Range rows, T* into) { frame.kernels.layers.norm_sums(norm, rows, into); });
  const auto rows = static_cast<double>(row_count(node, frame));
  for (Index c = 0; c < saved.channels; ++c) {
    const double shift = sums[c] / rows;
    const double square = sums[saved.channels + c] / rows;
    saved.mean[c] += static_cast<T>(shift);
    saved.variance[c] = static_cast<T>(__builtin_fabs(square - shift * shift));
  }
}

// To the kernel, one channel of a shard is an image whose channels are the lanes.
template <class P, class T>
void normalize_shard(const Node& node, const Frame<P>& frame,
                     const kernels::Normalization<T>& all) {
  const Planes planes = frame.planes(node.input());
  T* const mean = frame.scratch();
  T* const scale = mean + planes.inner;
  T* const bias = scale + planes.inner;
  for (Index c = 0; c < planes.outer; ++c) {
    for (Index lane = 0; lane < planes.inner; ++lane) {
      mean[lane] = all.mean[c];
      scale[lane] = all.scale[c];
      bias[lane] = all.bias[c];
    }
    frame.kernels.layers.norm_apply(
        {planes.inner, all.x, mean, scale, bias, all.residual, all.relu, all.y},
        {c * planes.pixels, (c + 1) * planes.pixels});
  }
}

template <class P, class T = typename P::Storage>
void forward(const Node& node, const Frame<P>& frame) {
  const Statistics<T> saved(node, frame.saved(node));
  if (frame.training && !node.attributes<BatchNormalization>().is_fixed) {
    measure_batch(node, frame, saved);
  } else {
    __builtin_memcpy(saved.mean, frame.input(node, kMean), saved.channels * sizeof(T));
    __builtin_memcpy(saved.variance, frame.input(node, kVariance), saved.channels * sizeof(T));
  }
  const double epsilon = node.attributes<BatchNormalization>().epsilon;
  const T* const scale = frame.input(node, kScale);
  for (Index c = 0; c < saved.channels; ++c) {
    const double inverse = 1 / square_root(saved.variance[c] + epsilon);
    saved.inverse_deviation[c] = static_cast<T>(inverse);
    saved.scale[c] = static_cast<T>(inverse * scale[c]);
  }
  const kernels::Normalization<T> norm = normalization(node, frame);
  if (node.input().layout == Layout::kShard) return normalize_shard(node, frame, norm);
  frame.team().split(row_count(node, frame),
                     [&](int, Range rows) { frame.kernels.layers.norm_apply(norm, rows); });
}

template <class P, class T = typename P::Storage>
void backward(const Node& node, const Frame<P>& frame) {
  const auto& kernels = frame.kernels.layers;
  const Statistics<T> saved(node, frame.saved(node));
  const kernels::Normalization<T> norm = normalization(node, frame);
  kernels::NormalizationGrad<T> grad{.dy = frame.output_grad(node),
                                     .more_dy = frame.extra_output_grad(node),
                                     .g = frame.input_grad(node, kResidual),
                                     .dx = frame.input_grad(node, kX)};
  if (grad.g == nullptr && (norm.residual != nullptr || grad.more_dy != nullptr)) {
    grad.g = frame.output_grad(node);
  }
  T* const terms = sum_over_rows(
      node, frame, [&](Range rows, T* into) { kernels.norm_grad_sums(norm, grad, rows, into); });

  T* const scale_grad = frame.input_grad(node, kScale);
  T* const bias_grad = frame.input_grad(node, kBias);
  const auto put = [&](T* gradient, Index c, T value) {
    if (gradient != nullptr) gradient[c] = frame.accumulate ? gradient[c] + value : value;
  };
  const Index rows = row_count(node, frame);
  for (Index c = 0; c < saved.channels; ++c) {
    const T inverse = saved.inverse_deviation[c];
    put(scale_grad, c, terms[saved.channels + c] * inverse);
    put(bias_grad, c, terms[c]);
    terms[c] /= static_cast<T>(rows);
    terms[saved.channels + c] *= inverse * inverse / static_cast<T>(rows);
  }
  if (grad.dx == nullptr) return;
  if (node.attributes<BatchNormalization>().is_fixed)
    __builtin_memset(terms, 0, 2 * saved.channels * sizeof(T));
  frame.team().split(rows,
                     [&](int, Range mine) { kernels.norm_grad_apply(norm, grad, mine, terms); });
}

// Moves the running statistics towards the batch's.
template <class P, class T = typename P::Storage>
void update(const Node& node, const Frame<P>& frame, T* weights, Mask wanted) {
  const auto rows = static_cast<double>(row_count(node, frame));
  // One value says nothing of the variance.
  if (rows < 2 || node.attributes<BatchNormalization>().is_fixed) return;
  const Statistics<T> saved(node, frame.saved(node));
  const double rate = node.attributes<BatchNormalization>().rate;
  const auto follow = [&](int input, const T* seen, double factor) {
    T* const running = weights + node.input(input).weights_offset;
    for (Index c = 0; c < saved.channels; ++c) {
      const double goal = factor * seen[c];
      const T moved = running[c] + static_cast<T>(rate * (goal - running[c]));
      running[c] = choose(wanted, moved, running[c]);
    }
  };
  follow(kMean, saved.mean, 1);
  follow(kVariance, saved.variance, rows / (rows - 1));  // unbiased, as in PyTorch
}

template <class P>
constexpr Routines<P> kRoutines{
    .forward = forward<P>, .backward = backward<P>, .update = update<P>};

}  // namespace

constexpr Operator kBatchNormalization{
    .name = "BatchNormalization",
    .inputs = 6,
    .attribute_bytes = sizeof(BatchNormalization),
    .infer = check_channel_weights<BatchNormalization::kVariance>,
    .plan = plan_norm,
    .sharding = [](const Node&) { return Sharding::kNever; },
    .takes_extra_grad = true,
    .by_precision = SPECCONV_BY_PRECISION(kRoutines),
};

constexpr Operator forward_only::kBatchNormalization = forward_part(ops::kBatchNormalization);

}  // namespace specconv::ops

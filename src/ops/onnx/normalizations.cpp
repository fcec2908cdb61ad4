// Normalisations.
#include "ops/normalization.hpp"
#include "ops/onnx/lowering.hpp"

namespace specconv::onnx {
namespace {

double epsilon_of(Call& call) { return call.real("epsilon", 1e-5); }

bool has_channels(Call& call) {
  if (call.input().shape.rank < 2) call.misshapen() << "needs samples and channels";
  return call.ok();
}

Value& batch_normalization(Call& call) {
  const double momentum = call.real("momentum", 0.9);
  if (!call.flag("spatial", true)) return call.unsupported() << "needs statistics for each channel";
  if (!has_channels(call)) return call.builder.nothing();
  Value& x = call.input();
  const auto vector = [&](int i) -> Value& {
    return along_channels(call.builder, call.input(i), x);
  };
  const Moments running = {vector(3), vector(4)};
  const bool measures = call.flag("training_mode");
  const Moments moments = measures ? batch_moments(call.builder, x) : running;
  for (std::size_t i = 1; measures && i < lesser<std::size_t>(call.outputs.size(), 3); ++i) {
    Builder& builder = call.builder;
    Value& kept =
        combine(builder, Binary::kMul, i == 1 ? running.mean : running.variance, momentum);
    Value& updated = multiply_add(builder, i == 1 ? moments.mean : moments.variance,
                                  builder.scalar(1 - momentum), &kept);
    call.outputs[i] = &detach(builder, reshape(builder, updated, {x.shape.channels()}));
  }
  return (measures && call.builder.is_training() ? normalize_about_mean : normalize)(
      call.builder, x, moments, {vector(1), vector(2), epsilon_of(call)});
}

// Gives each channel the moments of its group. A group's variance is the mean of its channels',
// plus the variance of their means.
Moments shared_in_groups(Builder& builder, const Moments& own, std::int64_t groups) {
  const Shape channels = own.mean.shape;
  if (!builder.ok() || groups == channels[1]) return own;
  const Shape grouped = {channels[0], groups, channels[1] / groups};
  constexpr Axes kMembers = 1U << 2;
  const Moments of_means = moments_of(builder, reshape(builder, own.mean, grouped), kMembers);
  Value& within =
      average(builder, Reduction::kSum, reshape(builder, own.variance, grouped), kMembers);
  const auto by_channel = [&](Value& value) -> Value& {
    return reshape(builder, expand(builder, value, grouped), channels);
  };
  return {by_channel(of_means.mean),
          by_channel(combine(builder, Binary::kAdd, within, of_means.variance))};
}

Value& normalize_groups(Call& call, std::int64_t groups, bool has_numbers_per_group) {
  Builder& builder = call.builder;
  Value& x = call.input();
  if (groups < 1 || groups > x.shape.channels() || x.shape.channels() % groups != 0) {
    return call.misshapen() << "cannot make " << groups << " groups of " << x.shape;
  }
  const std::int64_t members = x.shape.channels() / groups;
  const auto numbers = [&](int input) -> Value& {
    Value& given =
        reshape(builder, call.input(input), {groups, has_numbers_per_group ? 1 : members});
    return reshape(builder, expand(builder, given, {groups, members}), collapsed(x.shape, ~2U));
  };
  // Over the pixels first, which is quick in either layout.
  const Moments moments = shared_in_groups(builder, image_moments(builder, x), groups);
  return (builder.is_training() ? normalize_about_mean : normalize)(
      builder, x, moments, {numbers(1), numbers(2), epsilon_of(call)});
}

Value& instance_normalization(Call& call) {
  if (!has_channels(call)) return call.builder.nothing();
  return normalize_groups(call, call.input().shape.channels(), true);
}

Value& group_normalization(Call& call) {
  call.has("stash_type");
  if (!has_channels(call)) return call.builder.nothing();
  return normalize_groups(call, call.integer("num_groups", 0), call.opset < 21);
}

Value& layer_normalization(Call& call) {
  call.has("stash_type");
  Builder& builder = call.builder;
  Value& x = call.input();
  const int axis = call.axis(call.integer("axis", -1), x.shape.rank);
  if (!call.ok()) return builder.nothing();
  if (call.outputs.size() > 1) {
    const Moments moments = moments_of(builder, x, axes_between(axis, x.shape.rank));
    call.outputs[1] = &moments.mean;
    Value& spread = deviation(builder, moments.variance, epsilon_of(call));
    if (call.outputs.size() > 2)
      call.outputs[2] = &combine(builder, Binary::kDiv, builder.scalar(1), spread);
  }
  Value& bias = call.optional(2) != nullptr ? call.input(2) : builder.scalar(0);
  return normalize_layer(builder, x, axis, {call.input(1), bias, epsilon_of(call)});
}

// The mean of the squares over neighbouring channels is a pooling with the channels as its image.
Value& local_response_normalization(Call& call) {
  Builder& builder = call.builder;
  Value& x = call.input();
  const std::int64_t size = call.integer("size", 0);
  if (size < 1 || size > kMostElements) return call.invalid() << "needs a size";
  if (!has_channels(call)) return builder.nothing();
  constexpr int kSwapped[] = {0, 2, 1};
  Value& squares = reshape(builder, combine(builder, Binary::kMul, x, x),
                           {x.shape.samples(), x.shape.channels(), x.shape.pixels()});
  Value& rows = transpose(builder, squares, kSwapped);
  const Pooling pooling{
      {1, {{.taps = size, .before = (size - 1) / 2, .after = size / 2}}}, false, true};
  Value& pooled = builder.compute(kPool, {&rows}, &pooling, rows.shape);
  Value& base =
      multiply_add(builder, reshape(builder, transpose(builder, pooled, kSwapped), x.shape),
                   builder.scalar(call.real("alpha", 1e-4)), &builder.scalar(call.real("bias", 1)));
  return combine(builder, Binary::kMul, x,
                 combine(builder, Binary::kPow, base, -call.real("beta", 0.75)));
}

constexpr Lowering kAll[] = {
    {"BatchNormalization", 5, 5, batch_normalization},
    {"GroupNormalization", 3, 3, group_normalization},
    {"InstanceNormalization", 3, 3, instance_normalization},
    {"LayerNormalization", 2, 3, layer_normalization},
    {"LRN", 1, 1, local_response_normalization},
};

}  // namespace

constinit const Family kNormalizations = {"normalizations", kAll};

}  // namespace specconv::onnx

// Normalisations. Most work out a factor and an offset, which one pass then applies.
#include "infer/lowering/lowering.hpp"

namespace specconv::infer {
namespace {

struct Moments {
  Value &mean, &variance;
};

Moments moments_of(Builder& builder, Value& x, Axes axes) {
  Value& mean = average(builder, Reduction::kSum, x, axes);
  // The variance is least about the mean, so its gradient there is zero.
  return {mean, average(builder, Reduction::kSquares, x, axes, &detach(builder, mean))};
}

// In one pass over the batch: the squares are taken about a rough mean, from a part of it.
Moments measure_batch(Builder& builder, Value& x) {
  const Axes axes = axes_between(0, x.shape.rank) & ~2U;
  Value& part = slice(builder, x, 0, 0, ceil_div<std::int64_t>(x.shape.samples(), 32));
  Value& rough = detach(builder, average(builder, Reduction::kSum, part, axes));
  Value& mean = average(builder, Reduction::kSum, x, axes);
  Value& squares = average(builder, Reduction::kSquares, x, axes, &rough);
  Value& gap = combine(builder, Binary::kSub, mean, rough);
  Value& excess = combine(builder, Binary::kMul, gap, gap);
  return {mean, apply(builder, {Unary::kClip, 0, __builtin_inff()},
                      combine(builder, Binary::kSub, squares, excess))};
}

Moments measure_once(Builder& builder, Value& x) {
  const std::span<Value*, 2> known = builder.known_moments(x);
  if (known[0] == nullptr) {
    const Moments found = measure_batch(builder, x);
    known[0] = &found.mean, known[1] = &found.variance;
  }
  return {*known[0], *known[1]};
}

// Each layer of a dense block normalises all earlier results again. Their moments are taken only
// once, and so those moments' gradients are spread over the images only once.
Moments batch_moments(Builder& builder, Value& x) {
  constexpr std::size_t kMostParts = 64;  // so that a few nodes cannot become a great many
  const Node* const concat = written_by(strided::kConcat, x);
  if (concat == nullptr || concat->attributes<strided::Concat>().axis != 1 ||
      concat->inputs.size() > kMostParts)
    return measure_once(builder, x);
  const std::size_t count = concat->inputs.size();
  auto** const parts = builder.make<Value*>(2 * std::ssize(concat->inputs));
  if (parts == nullptr) return {builder.nothing(), builder.nothing()};
  for (std::size_t i = 0; i < count; ++i) {
    const Moments part = measure_once(builder, *concat->inputs[i].value);
    parts[i] = &part.mean, parts[count + i] = &part.variance;
  }
  return {concatenate(builder, {parts, count}, 1), concatenate(builder, {parts + count, count}, 1)};
}

Value& deviation(Call& call, Value& variance) {
  Value& sum = combine(call.builder, Binary::kAdd, variance, call.real("epsilon", 1e-5));
  return apply(call.builder, {Unary::kSqrt}, sum);
}

struct Line {
  Value &factor, &offset;
};

Line line_for(Call& call, const Moments& moments, Value& scale, Value& bias) {
  Builder& builder = call.builder;
  Value& factor = combine(builder, Binary::kDiv, scale, deviation(call, moments.variance));
  return {factor, combine(builder, Binary::kSub, bias,
                          combine(builder, Binary::kMul, moments.mean, factor))};
}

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
  if (measures && call.builder.is_training()) {
    // Sums of gradients would cancel if the mean were far from zero, so it is taken off first.
    Value& centre = detach(call.builder, moments.mean);
    Value& rest = combine(call.builder, Binary::kSub, moments.mean, centre);
    const Line line = line_for(call, {rest, moments.variance}, vector(1), vector(2));
    return multiply_add(call.builder, combine(call.builder, Binary::kSub, x, centre), line.factor,
                        &line.offset);
  }
  const Line line = line_for(call, moments, vector(1), vector(2));
  return multiply_add(call.builder, x, line.factor, &line.offset);
}

Value& normalize_groups(Call& call, std::int64_t groups, bool has_numbers_per_group) {
  Builder& builder = call.builder;
  Value& x = call.input();
  if (groups < 1 || groups > x.shape.channels() || x.shape.channels() % groups != 0) {
    return call.misshapen() << "cannot make " << groups << " groups of " << x.shape;
  }
  const std::int64_t members = x.shape.channels() / groups;
  const Shape grouped = {x.shape.samples(), groups, members, x.shape.pixels()};
  const Shape vector = {groups, has_numbers_per_group ? 1 : members, 1};
  const Line line =
      line_for(call, moments_of(builder, reshape(builder, x, grouped), axes_between(2, 4)),
               reshape(builder, call.input(1), vector), reshape(builder, call.input(2), vector));
  const auto by_channel = [&](Value& value) -> Value& {
    return reshape(builder, expand(builder, value, collapsed(grouped, 1U << 3)),
                   collapsed(x.shape, ~axes_between(0, 2)));
  };
  return multiply_add(builder, x, by_channel(line.factor), &by_channel(line.offset));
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
  Value& scale = expand(builder, call.input(1), x.shape);
  Value& bias =
      expand(builder, call.optional(2) != nullptr ? call.input(2) : builder.scalar(0), x.shape);

  // Whatever nothing reads is dropped later.
  const Moments moments = moments_of(builder, x, axes_between(axis, x.shape.rank));
  Value& inverse =
      combine(builder, Binary::kDiv, builder.scalar(1), deviation(call, moments.variance));
  if (call.outputs.size() > 1) call.outputs[1] = &moments.mean;
  if (call.outputs.size() > 2) call.outputs[2] = &inverse;
  if (axis == x.shape.rank - 1 && !builder.is_training()) {
    const strided::LayerNormalization rows{call.real("epsilon", 1e-5)};
    return builder.compute(strided::kLayerNormalization, {&x, &scale, &bias}, &rows, x.shape);
  }
  Value& centred = combine(builder, Binary::kSub, x, moments.mean);
  return multiply_add(builder, combine(builder, Binary::kMul, centred, inverse), scale, &bias);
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
  const strided::Pooling pooling{
      {1, {{.taps = size, .before = (size - 1) / 2, .after = size / 2}}}, false, true};
  Value& pooled = builder.compute(strided::kPool, {&rows}, &pooling, rows.shape);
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

constinit const std::span<const Lowering> kNormalizations = kAll;

}  // namespace specconv::infer

// Resize, one axis at a time.
#include "infer/lowering/lowering.hpp"

namespace specconv::infer {
namespace {

enum class Kernel { kNearest, kLinear, kCubic };
enum class Grid { kHalfPixel, kSymmetric, kPyTorch, kCorners, kAsymmetric, kTensorFlow, kCrop };
enum class Rounding { kHalfDown, kHalfUp, kDown, kUp };

struct Method {
  Kernel kernel = Kernel::kNearest;
  Grid grid = Grid::kAsymmetric;
  Rounding rounding = Rounding::kDown;
  double cubic_a = 0, outside = 0;
  bool antialiases = false, excludes_outside = false;

  double weight(double distance) const {
    const double d = greater(distance, -distance);
    if (kernel == Kernel::kLinear) return greater(1 - d, 0.0);
    if (d <= 1) return ((cubic_a + 2) * d - (cubic_a + 3)) * d * d + 1;
    return d < 2 ? cubic_a * (((d - 5) * d + 8) * d - 4) : 0;
  }
};

struct Stretch {
  std::int64_t from = 1, to = 1;
  double scale = 1;
  double length = 1;          // before it was rounded to `to`
  double start = 0, end = 1;  // of a crop, as parts of the input

  // Where an output position lies in the input.
  double source(Grid grid, std::int64_t position) const {
    const auto x = static_cast<double>(position), size = static_cast<double>(from);
    const auto steps = static_cast<double>(to - 1);
    const double centred = (x + 0.5) / scale - 0.5;
    switch (grid) {
      case Grid::kSymmetric:
        return centred + size / 2 * (1 - static_cast<double>(to) / length);
      case Grid::kPyTorch:
        return to > 1 ? centred : 0;
      case Grid::kCorners:
        return to > 1 ? x * (size - 1) / steps : 0;
      case Grid::kCrop:
        return (to > 1 ? start + x * (end - start) / steps : (start + end) / 2) * (size - 1);
      case Grid::kAsymmetric:
        return x / scale;
      case Grid::kTensorFlow:
        return (x + 0.5) / scale;
      default:
        return centred;
    }
  }

  std::int64_t nearest(const Method& method, std::int64_t position) const {
    // A tie or a whole number must survive the rounding of the scale.
    constexpr double kSlack = 1e-9;
    const double x = source(method.grid, position);
    const Rounding rounding = method.rounding;
    const double rounded = rounding == Rounding::kHalfDown ? ceil(x - 0.5 - kSlack)
                           : rounding == Rounding::kHalfUp ? floor(x + 0.5 + kSlack)
                           : rounding == Rounding::kDown   ? floor(x + kSlack)
                                                           : ceil(x - kSlack);
    return clamped<std::int64_t>(Number(rounded).integer, 0, from - 1);
  }

  bool only_repeats(const Method& method) const {
    bool all = method.kernel == Kernel::kNearest && to % from == 0;
    for (std::int64_t i = 0; all && i < to; ++i) all = nearest(method, i) == i / (to / from);
    return all;
  }
};

Value& interpolate(Builder& builder, Value& x, int axis, const Method& method,
                   const Stretch& stretch) {
  if (method.kernel == Kernel::kNearest) {
    return pick(builder, x, axis, stretch.to,
                [&](std::int64_t i) { return stretch.nearest(method, i); });
  }
  constexpr double kFarthest = 0x1p52;
  const double squeeze = method.antialiases ? lesser(stretch.scale, 1.0) : 1;
  const double support = (method.kernel == Kernel::kLinear ? 1 : 2) / squeeze;
  const std::int64_t taps = 2 * lesser(Number(ceil(support)).integer, kMostElements / 8);
  auto* const indices = builder.take<std::int64_t>(stretch.to * taps);
  auto* const weights = builder.take<double>(stretch.to * taps);
  for (std::int64_t i = 0; i < stretch.to && builder.ok(); ++i) {
    const double centre = stretch.source(method.grid, i);
    if (!(centre > -kFarthest && centre < kFarthest))
      return builder.refuse(SC_INVALID_ARGUMENT) << "reads far outside its input";
    const std::int64_t first = Number(floor(centre)).integer - taps / 2 + 1;
    const auto weight = [&](std::int64_t at) {
      if (method.excludes_outside && (at < 0 || at >= stretch.from)) return 0.0;
      return method.weight((static_cast<double>(at) - centre) * squeeze);
    };
    double sum = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) sum += weight(first + tap);
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      indices[i * taps + tap] = clamped<std::int64_t>(first + tap, 0, stretch.from - 1);
      weights[i * taps + tap] = weight(first + tap) / sum;
    }
  }
  Shape shape = x.shape;
  shape[axis] = stretch.to;
  const strided::Resample resample{axis, static_cast<int>(taps), indices, weights};
  return builder.compute(strided::kResample, {&x}, &resample, shape);
}

// A crop may reach past the input, where its results are one number.
Value& fill_outside(Builder& builder, Value& x, int axis, const Method& method,
                    const Stretch& stretch) {
  const auto is_inside = [&](std::int64_t position) {
    const double source = stretch.source(method.grid, position);
    return source >= 0 && source <= static_cast<double>(stretch.from - 1);
  };
  std::int64_t first = 0, end = builder.ok() ? stretch.to : 0;
  while (first < end && !is_inside(first)) ++first;
  while (first < end && !is_inside(end - 1)) --end;
  return pad_with(builder, slice(builder, x, axis, first, end - first), axis, first,
                  stretch.to - end, builder.scalar(method.outside, x.type));
}

// Axes whose elements are only repeated are all done by one copy of a view.
Value& resize_axes(Call& call, const Method& method, const Stretch (&stretches)[kMaxRank]) {
  Builder& builder = call.builder;
  Value* x = &call.input();
  const int rank = x->shape.rank;
  Shape result = x->shape;
  for (int axis = 0; axis < rank; ++axis) result[axis] = stretches[axis].to;
  if (!builder.check(result)) return builder.nothing();
  if (result.elements() == 0) return expand(builder, builder.scalar(0, x->type), result);
  if (x->shape.elements() == 0) return call.misshapen() << "has an empty input";

  Axes repeated = 0;
  for (int axis = rank - 1, room = kMaxRank - rank; axis >= 0; --axis) {
    const Stretch& stretch = stretches[axis];
    const bool is_cropped = stretch.start != 0 || stretch.end != 1;
    if (stretch.to == stretch.from && stretch.scale == 1 && !is_cropped) continue;
    if (room > 0 && !is_cropped && builder.spend(stretch.to) && stretch.only_repeats(method)) {
      repeated |= 1U << axis;
      --room;
    } else {
      x = &interpolate(builder, *x, axis, method, stretch);
    }
  }
  for (int axis = 0; axis < rank && method.grid == Grid::kCrop; ++axis) {
    if (!has_axis(repeated, axis)) x = &fill_outside(builder, *x, axis, method, stretches[axis]);
  }
  Shape once, many;
  for (int axis = 0; axis < rank && call.ok(); ++axis) {
    once[once.rank++] = many[many.rank++] = x->shape[axis];
    if (!has_axis(repeated, axis)) continue;
    once[once.rank++] = 1;
    many[many.rank++] = result[axis] / x->shape[axis];
  }
  return reshape(builder, expand(builder, reshape(builder, *x, once), many), result);
}

enum class Aspect { kStretch, kNotLarger, kNotSmaller };

Value& resize_by(Call& call, const Method& method, const Numbers& scales, const Numbers& sizes) {
  const Shape& shape = call.input().shape;
  const Numbers axes = call.numbers("axes");
  const auto aspect = static_cast<Aspect>(
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  const std::int64_t count = axes.empty() ? shape.rank : axes.size();
  call.axes(axes, shape.rank);
  if (scales.size() + sizes.size() != count || (!scales.empty() && !sizes.empty()) || !call.ok()) {
    return call.invalid() << "needs either a scale or a size for each of " << count << " axes";
  }
  const Numbers region = method.grid == Grid::kCrop ? call.known(1) : Numbers();
  if (!region.empty() && region.size() != 2 * count)
    return call.invalid() << "needs two bounds for each axis";
  const auto axis_at = [&](std::int64_t i) {
    return call.axis(axes.empty() ? i : axes[i], shape.rank);
  };
  const auto scale_at = [&](std::int64_t i) {
    return sizes.empty() ? scales.at(i).real
                         : sizes.at(i).real / static_cast<double>(shape[axis_at(i)]);
  };
  const bool shares_scale = !sizes.empty() && aspect != Aspect::kStretch;
  double shared = shares_scale ? scale_at(0) : 1;
  for (std::int64_t i = 0; shares_scale && i < count; ++i) {
    shared =
        aspect == Aspect::kNotLarger ? lesser(shared, scale_at(i)) : greater(shared, scale_at(i));
  }

  Stretch stretches[kMaxRank];
  for (int axis = 0; axis < shape.rank; ++axis) stretches[axis] = {shape[axis], shape[axis]};
  for (std::int64_t i = 0; i < count; ++i) {
    Stretch& stretch = stretches[axis_at(i)];
    const bool is_sized = !sizes.empty() && !shares_scale;
    stretch.scale = shares_scale ? shared : scale_at(i);
    stretch.length =
        is_sized ? sizes.at(i).real : stretch.scale * static_cast<double>(stretch.from);
    // Runtimes multiply by a float32 scale in float32, so that 10 * 0.7 is 7.
    const bool is_float32 = static_cast<float>(stretch.scale) == stretch.scale;
    const double length = !sizes.empty() ? stretch.length + 0.5
                          : is_float32   ? static_cast<float>(stretch.length)
                                         : stretch.length;
    stretch.to = Number(length).integer;
    if (!(stretch.length >= 0)) return call.invalid() << "has a negative scale or size";
    if (!region.empty()) stretch.start = region.at(i).real, stretch.end = region.at(count + i).real;
  }
  return resize_axes(call, method, stretches);
}

Value& upsample(Call& call) {
  const Method method{static_cast<Kernel>(call.choice("mode", {"nearest", "linear"}))};
  return resize_by(call, method, call.numbers_or_input("scales", 1), {});
}

Value& resize(Call& call) {
  if (call.opset < 11) return upsample(call);
  const Method method{
      static_cast<Kernel>(call.choice("mode", {"nearest", "linear", "cubic"})),
      static_cast<Grid>(
          call.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      static_cast<Rounding>(call.choice(
          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      call.real("cubic_coeff_a", -0.75),
      call.real("extrapolation_value", 0),
      call.flag("antialias"),
      call.flag("exclude_outside")};
  const Numbers scales = call.known(2);
  return resize_by(call, method, scales, call.known(3));
}

constexpr Lowering kAll[] = {
    {"Resize", 1, 4, resize},
    {"Upsample", 1, 2, upsample},
};

}  // namespace

constinit const std::span<const Lowering> kResizing = kAll;

}  // namespace specconv::infer

#include "ops/onnx/resampling.hpp"

namespace specconv::onnx {
namespace {

double weight_at(const Filter& filter, double distance) {
  const double d = greater(distance, -distance), a = filter.cubic_a;
  if (filter.kernel == Kernel::kLinear) return greater(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

std::int64_t nearest(const ResizedAxis& axis, std::int64_t position) {
  constexpr double kTie = 1e-6;  // ONNX Runtime takes what is this near to a half for one
  const double x = axis.source(axis, position);
  const double rounded = axis.rounding == Rounding::kHalfDown ? ceil(x - 0.5 - kTie)
                         : axis.rounding == Rounding::kHalfUp ? floor(x + 0.5 + kTie)
                         : axis.rounding == Rounding::kDown   ? floor(x)
                                                              : ceil(x);
  return clamped<std::int64_t>(Number(rounded).integer, 0, axis.from - 1);
}

bool only_repeats(const Filter& filter, const ResizedAxis& axis) {
  bool all = filter.kernel == Kernel::kNearest && axis.to % axis.from == 0;
  for (std::int64_t i = 0; all && i < axis.to; ++i)
    all = nearest(axis, i) == i / (axis.to / axis.from);
  return all;
}

Value& interpolate(Builder& builder, Value& x, int number, const Filter& filter,
                   const ResizedAxis& axis) {
  if (filter.kernel == Kernel::kNearest)
    return pick(builder, x, number, axis.to, [&](std::int64_t i) { return nearest(axis, i); });
  constexpr double kFarthest = 0x1p52;
  const double squeeze = filter.antialiases ? lesser(axis.scale, 1.0) : 1;
  const double support = (filter.kernel == Kernel::kLinear ? 1 : 2) / squeeze;
  const std::int64_t taps = 2 * lesser(Number(ceil(support)).integer, kMostElements / 8);
  auto* const indices = builder.take<std::int64_t>(axis.to * taps);
  auto* const weights = builder.take<double>(axis.to * taps);
  for (std::int64_t i = 0; i < axis.to && builder.ok(); ++i) {
    double centre = axis.source(axis, i);
    // ONNX Runtime's antialiasing measures from the edge of the first element, in float32.
    if (filter.antialiases) centre = static_cast<float>(centre + 0.5) - 0.5;
    if (!(centre > -kFarthest && centre < kFarthest))
      return builder.refuse(SC_INVALID_ARGUMENT) << "reads far outside its input";
    const std::int64_t first = Number(floor(centre)).integer - taps / 2 + 1;
    const auto weight = [&](std::int64_t at) {
      if (filter.excludes_outside && (at < 0 || at >= axis.from)) return 0.0;
      return weight_at(filter, (static_cast<double>(at) - centre) * squeeze);
    };
    double sum = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) sum += weight(first + tap);
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      indices[i * taps + tap] = clamped<std::int64_t>(first + tap, 0, axis.from - 1);
      weights[i * taps + tap] = sum != 0 ? weight(first + tap) / sum : 0;
    }
  }
  Shape shape = x.shape;
  shape[number] = axis.to;
  const Resample resample{number, static_cast<int>(taps), indices, weights};
  return builder.compute(kResample, {&x}, &resample, shape);
}

}  // namespace

// Axes whose elements are only repeated are all done by one copy of a view.
Value& resample(Call& call, const Filter& filter, const ResizedAxes& axes) {
  Builder& builder = call.builder;
  Value* x = &call.input();
  const int rank = x->shape.rank;
  Shape result = x->shape;
  for (int axis = 0; axis < rank; ++axis) {
    if (axes[axis].source != nullptr) result[axis] = axes[axis].to;
  }
  if (!builder.check(result)) return builder.nothing();
  if (result.elements() == 0) return expand(builder, builder.scalar(0, x->type), result);
  if (x->shape.elements() == 0) return call.misshapen() << "has an empty input";

  Axes repeated = 0;
  for (int axis = rank - 1, room = kMaxRank - rank; axis >= 0; --axis) {
    if (axes[axis].source == nullptr) continue;
    if (room > 0 && builder.spend(result[axis]) && only_repeats(filter, axes[axis])) {
      repeated |= 1U << axis;
      --room;
    } else {
      x = &interpolate(builder, *x, axis, filter, axes[axis]);
    }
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

}  // namespace specconv::onnx

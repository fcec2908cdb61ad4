#include "ops/onnx/resampling.hpp"

#include "ops/typed.hpp"

namespace specconv::onnx {
namespace {

constexpr double kFarthest = 0x1p52;

SPECCONV_INLINE double weight_at(const Filter& filter, double distance) {
  const double d = greater(distance, -distance), a = filter.cubic_a;
  if (filter.kernel == Kernel::kLinear) return greater(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

// For a place within kFarthest. It is inlined, since a run may call it for every element.
SPECCONV_INLINE std::int64_t whole_below(double x) {
  const auto cut = static_cast<std::int64_t>(x);
  return cut - std::int64_t{static_cast<double>(cut) > x};
}

SPECCONV_INLINE std::int64_t nearest(const ResizedAxis& axis, std::int64_t position) {
  constexpr double kTie = 1e-6;  // ONNX Runtime takes what is this near to a half for one
  const double place = axis.source(axis, position), x = place > 0 ? lesser(place, kFarthest) : 0;
  const std::int64_t rounded = axis.rounding == Rounding::kHalfDown ? -whole_below(kTie - (x - 0.5))
                               : axis.rounding == Rounding::kHalfUp ? whole_below(x + 0.5 + kTie)
                               : axis.rounding == Rounding::kDown   ? whole_below(x)
                                                                    : -whole_below(-x);
  return lesser(rounded, axis.from - 1);
}

// The check takes a step for each position.
bool only_repeats(const Filter& filter, const ResizedAxis& axis) {
  constexpr std::int64_t kLongestAxis = 4096;
  bool all =
      filter.kernel == Kernel::kNearest && axis.to % axis.from == 0 && axis.to <= kLongestAxis;
  for (std::int64_t i = 0; all && i < axis.to; ++i)
    all = nearest(axis, i) == i / (axis.to / axis.from);
  return all;
}

// A copy is only quicker if it moves whole vectors.
bool is_worth_repeating(const Value& x, const Filter& filter, const ResizedAxes& axes, int number) {
  const int fastest = fastest_axis(x);
  const bool moves_vectors =
      fastest == kAnyAxis || (axes[fastest].source == nullptr && x.shape[fastest] >= 16);
  return moves_vectors && only_repeats(filter, axes[number]);
}

// Where rows lie side by side and are only repeated, one pick writes each with all its copies,
// which saves a pass over memory. The copies need taps of their own, so that takes many rows.
bool is_worth_picking_copies(const Value& x, const Filter& filter, const ResizedAxes& axes) {
  constexpr std::int64_t kManyRows = 256;
  const int last = x.shape.rank - 1;
  return last > 0 && fastest_axis(x) == last && axes[last].source != nullptr &&
         axes[last].to >= axes[last].from && axes[last - 1].source != nullptr &&
         x.shape.elements() >= kManyRows * x.shape[last] && only_repeats(filter, axes[last - 1]);
}

// The rule of a kResample that weighs.
struct Interpolation {
  Filter filter;
  ResizedAxis axis;
  double squeeze;
  int taps;

  SPECCONV_INLINE double centre_of(std::int64_t position) const {
    const double centre = axis.source(axis, position);
    // ONNX Runtime's antialiasing measures from the edge of the first element, in float32.
    return filter.antialiases ? static_cast<float>(centre + 0.5) - 0.5 : centre;
  }

  SPECCONV_INLINE void operator()(Index position, std::int32_t* indices, double* weights) const {
    const double centre = centre_of(position);
    const std::int64_t first = whole_below(centre) - taps / 2 + 1;
    double sum = 0;
    for (int tap = 0; tap < taps; ++tap) {
      const std::int64_t at = first + tap;
      indices[tap] = static_cast<std::int32_t>(clamped<std::int64_t>(at, 0, axis.from - 1));
      const bool is_excluded = filter.excludes_outside && indices[tap] != at;
      sum += weights[tap] =
          is_excluded ? 0 : weight_at(filter, (static_cast<double>(at) - centre) * squeeze);
    }
    for (int tap = 0; sum != 1 && tap < taps; ++tap)
      weights[tap] = sum != 0 ? weights[tap] / sum : 0;
  }
};

Value& interpolate(Builder& builder, Value& x, int number, const Filter& filter,
                   const ResizedAxis& axis) {
  if (filter.kernel == Kernel::kNearest)
    return pick(builder, x, number, axis.to, [axis](Index i) { return nearest(axis, i); });
  const double squeeze = filter.antialiases ? lesser(axis.scale, 1.0) : 1;
  const double support = (filter.kernel == Kernel::kLinear ? 1 : 2) / squeeze;
  const auto taps = static_cast<int>(2 * lesser(Number(ceil(support)).integer, kMostElements / 8));
  const Interpolation rule{filter, axis, squeeze, taps};
  for (const double end : {rule.centre_of(0), rule.centre_of(axis.to - 1)}) {
    if (!(end > -kFarthest && end < kFarthest))
      return builder.refuse(SC_INVALID_ARGUMENT) << "reads far outside its input";
  }
  return resample_by(builder, x, {number, taps, true}, axis.to, rule);
}

Value& nearest_bytes(Builder& builder, Value& x, sc_element_type type) {
  const double least = type == SC_ELEMENT_INT8 ? INT8_MIN : 0;
  Value& clipped = apply(builder, {Unary::kClip, least, least + UINT8_MAX}, x);
  return cast(builder, apply(builder, {Unary::kRound}, clipped), type);
}

}  // namespace

// In training, axes whose elements are only repeated are all done by one copy of a view, whose
// gradient is a plain sum. Picks are as quick, and can write straight into a concatenation.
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
  const sc_element_type type = x->type;
  const bool rounds =
      filter.kernel != Kernel::kNearest && (type == SC_ELEMENT_INT8 || type == SC_ELEMENT_UINT8);
  if (rounds) x = &cast(builder, *x, builder.real_type());

  // The last axes are the slowest to resample, so they are done while the tensor is smallest.
  const auto shrinks = [&](int axis) { return axes[axis].to < axes[axis].from; };
  for (int axis = 0; axis < rank; ++axis) {
    if (axes[axis].source != nullptr && shrinks(axis))
      x = &interpolate(builder, *x, axis, filter, axes[axis]);
  }
  int last = rank - 1;
  if (!builder.is_training() && is_worth_picking_copies(*x, filter, axes)) {
    const ResizedAxis along = axes[last];
    const std::int64_t copies = result[last - 1] / x->shape[last - 1];
    Shape shape = x->shape;
    shape[last - 1] = result[last - 1], shape[last] = along.to;
    const auto source = [along](Index i) { return nearest(along, i % along.to); };
    x = &reshape(builder, pick(builder, *x, last, copies * along.to, source), shape);
    last -= 2;
  }
  Axes repeated = 0;
  for (int axis = last, room = kMaxRank - rank; axis >= 0; --axis) {
    if (axes[axis].source == nullptr || shrinks(axis)) continue;
    if (builder.is_training() && room > 0 && is_worth_repeating(*x, filter, axes, axis)) {
      repeated |= 1U << axis;
      --room;
    } else {
      x = &interpolate(builder, *x, axis, filter, axes[axis]);
    }
  }
  if (rounds) return nearest_bytes(builder, *x, type);
  if (repeated == 0) return *x;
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

// ONNX's Resize as ONNX Runtime computes it, and PyTorch's interpolate as PyTorch does.
//
// Each finds its places in float32, by a formula of its own. Exact arithmetic would not do: at a
// scale of 1/3, say, a place falls on the edge of a pixel, and its last bit picks the pixel.
#include "ops/onnx/lowering.hpp"
#include "ops/onnx/resampling.hpp"

namespace specconv::onnx {
namespace {

enum class Grid { kHalfPixel, kSymmetric, kPyTorch, kCorners, kAsymmetric, kTensorFlow, kCrop };

template <Grid kGrid>
double source_on(const ResizedAxis& axis, std::int64_t position) {
  const auto x = static_cast<float>(position), scale = static_cast<float>(axis.scale);
  const auto from = static_cast<float>(axis.from), to = static_cast<float>(axis.to);
  switch (kGrid) {
    case Grid::kSymmetric: {
      const float offset = from / 2 * (1 - to / (scale * from));
      return static_cast<float>(offset + (x + 0.5) / scale - 0.5);
    }
    case Grid::kPyTorch:
      return to > 1 ? source_on<Grid::kHalfPixel>(axis, position) : 0;
    case Grid::kCorners:
      return to > 1 ? x * (from - 1) / (to - 1) : 0;
    case Grid::kAsymmetric:
      return x / scale;
    case Grid::kTensorFlow:
      return (x + 0.5F) / scale;
    case Grid::kCrop:
      return to > 1 ? axis.start * (from - 1) + x * (axis.end - axis.start) * (from - 1) / (to - 1)
                    : (axis.start + axis.end) / 2 * (from - 1);
    default:
      return (x + 0.5F) / scale - 0.5F;
  }
}

constexpr ResizedAxis::Source kSources[] = {
    source_on<Grid::kHalfPixel>, source_on<Grid::kSymmetric>,  source_on<Grid::kPyTorch>,
    source_on<Grid::kCorners>,   source_on<Grid::kAsymmetric>, source_on<Grid::kTensorFlow>,
    source_on<Grid::kCrop>};

struct Method {
  Filter filter;
  Grid grid = Grid::kAsymmetric;
  // Before opset 11 there is no choice.
  Rounding when_growing = Rounding::kDown, when_shrinking = Rounding::kUp;
  double outside = 0;
};

// A crop may reach past the input, where its results are one number.
Value& fill_outside(Builder& builder, Value& x, int number, const ResizedAxis& axis, double fill) {
  const auto is_inside = [&](std::int64_t position) {
    const double source = source_on<Grid::kCrop>(axis, position);
    return source >= 0 && source <= static_cast<double>(axis.from - 1);
  };
  std::int64_t first = 0, end = builder.ok() && x.shape.elements() > 0 ? axis.to : 0;
  if (end == 0) return x;
  while (first < end && !is_inside(first)) ++first;
  while (first < end && !is_inside(end - 1)) --end;
  return pad_with(builder, slice(builder, x, number, first, end - first), number, first,
                  axis.to - end, builder.scalar(fill, x.type));
}

// Whatever the grid, ONNX Runtime copies a tensor that keeps its shape, and an axis whose scale
// is 1.
Value& resize_axes(Call& call, const Method& method, ResizedAxes& axes) {
  bool changes_size = false;
  for (const ResizedAxis& axis : axes) changes_size |= axis.to != axis.from;
  if (!changes_size) return call.input();
  const auto moves = [](const ResizedAxis& axis) {
    return axis.to != axis.from || axis.scale != 1;
  };
  for (ResizedAxis& axis : axes) {
    const bool is_resampled = method.filter.antialiases ? axis.to != axis.from : moves(axis);
    if (is_resampled) axis.source = kSources[static_cast<int>(method.grid)];
    axis.rounding = axis.scale < 1 ? method.when_shrinking : method.when_growing;
  }
  Value* y = &resample(call, method.filter, axes);
  for (int a = 0; a < kMaxRank && method.grid == Grid::kCrop; ++a) {
    if (moves(axes[a])) y = &fill_outside(call.builder, *y, a, axes[a], method.outside);
  }
  return *y;
}

enum class Aspect { kStretch, kNotLarger, kNotSmaller };

Value& resize_by(Call& call, const Method& method, const Numbers& scales, const Numbers& sizes) {
  const Shape& shape = call.input().shape;
  const Numbers named = call.numbers("axes");
  const auto aspect = static_cast<Aspect>(
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  const std::int64_t count = named.empty() ? shape.rank : named.size();
  call.axes(named, shape.rank);
  if (scales.size() + sizes.size() != count || (!scales.empty() && !sizes.empty()) || !call.ok()) {
    return call.invalid() << "needs either a scale or a size for each of " << count << " axes";
  }
  const Numbers region = method.grid == Grid::kCrop ? call.known(1) : Numbers();
  if (!region.empty() && region.size() != 2 * count)
    return call.invalid() << "needs two bounds for each axis";
  const auto axis_at = [&](std::int64_t i) {
    return call.axis(named.empty() ? i : named[i], shape.rank);
  };
  const auto scale_at = [&](std::int64_t i) {
    if (sizes.empty()) return static_cast<float>(scales.at(i).real);
    const std::int64_t from = shape[axis_at(i)];
    return from == sizes[i] ? 1 : static_cast<float>(sizes[i]) / static_cast<float>(from);
  };
  const bool shares_scale = !sizes.empty() && aspect != Aspect::kStretch;
  float shared = shares_scale ? scale_at(0) : 1;
  for (std::int64_t i = 0; shares_scale && i < count; ++i) {
    shared =
        aspect == Aspect::kNotLarger ? lesser(shared, scale_at(i)) : greater(shared, scale_at(i));
  }

  ResizedAxes axes;
  for (std::int64_t i = 0; i < count; ++i) {
    const float scale = shares_scale ? shared : scale_at(i);
    if (!(scale >= 0)) return call.invalid() << "has a negative scale or size";
    ResizedAxis& axis = axes[axis_at(i)] = {.from = shape[axis_at(i)], .scale = scale};
    const double length = scale * static_cast<float>(axis.from);  // so that 10 * 0.7 is 7
    axis.to = shares_scale    ? Number(length + 0.5).integer
              : sizes.empty() ? Number(length).integer
                              : sizes[i];
    // Past 2^24, float32 cannot tell two sizes apart.
    if (scale == 1 && (sizes.empty() || shares_scale)) axis.to = axis.from;
    if (region.empty()) continue;
    axis.start = static_cast<float>(region.at(i).real);
    axis.end = static_cast<float>(region.at(count + i).real);
  }
  return resize_axes(call, method, axes);
}

Value& upsample(Call& call) {
  const Method method{{static_cast<Kernel>(call.choice("mode", {"nearest", "linear"}))}};
  return resize_by(call, method, call.numbers_or_input("scales", 1), {});
}

Kernel kernel_of(Call& call) {
  return static_cast<Kernel>(call.choice("mode", {"nearest", "linear", "cubic"}));
}

Value& resize(Call& call) {
  if (call.opset < 11) return upsample(call);
  const auto rounding = static_cast<Rounding>(
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  const Method method{
      {kernel_of(call), call.real("cubic_coeff_a", -0.75), call.flag("antialias"),
       call.flag("exclude_outside")},
      static_cast<Grid>(
          call.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      rounding,
      rounding,
      call.real("extrapolation_value", 0)};
  const Numbers scales = call.known(2);
  return resize_by(call, method, scales, call.known(3));
}

// PyTorch multiplies by a step, in the tensor's own type. A scale of 0 means that none was given.
template <class T, Grid kGrid>
double pytorch_source_on(const ResizedAxis& axis, std::int64_t position) {
  const auto x = static_cast<T>(position);
  const auto from = static_cast<T>(axis.from), to = static_cast<T>(axis.to);
  const T half = 0.5, step = axis.scale > 0 ? static_cast<T>(1 / axis.scale) : from / to;
  const T place = kGrid == Grid::kCorners      ? (from - 1) / greater<T>(to - 1, 1) * x
                  : kGrid == Grid::kAsymmetric ? step * x
                                               : step * (x + half) - half;
  // It finds the element before a place in float32, which may round up to the next.
  return greater<double>(place, floor(static_cast<float>(place)));
}

template <Grid kGrid>
ResizedAxis::Source pytorch_source(sc_element_type type) {
  return type == SC_ELEMENT_FLOAT64 ? pytorch_source_on<double, kGrid>
                                    : pytorch_source_on<float, kGrid>;
}

// PyTorch picks one of several kernels by layout and size, and only it can know which. Some ignore
// the scale of an axis that keeps its length, or doubles it, and some find the nearest in float64.
bool pytorchs_kernels_agree(const ResizedAxis& axis, Kernel kernel, sc_element_type type) {
  const bool is_nearest = kernel == Kernel::kNearest;
  const bool has_shortcut = axis.to == axis.from || (is_nearest && axis.to == 2 * axis.from);
  bool all = kernel == Kernel::kLinear || !has_shortcut || floor(axis.scale) == axis.scale;
  for (std::int64_t i = 0; all && is_nearest && type == SC_ELEMENT_FLOAT64 && i < axis.to; ++i) {
    all =
        floor(axis.source(axis, i)) == floor(pytorch_source_on<double, Grid::kAsymmetric>(axis, i));
  }
  return all;
}

// For torch.compile. The axes after the channels get the `scales`, or else the sizes of input 1.
Value& interpolate_as_pytorch(Call& call) {
  const Value& x = call.input();
  const Filter filter{kernel_of(call)};
  const bool aligns_corners = call.flag("align_corners");
  const Numbers scales = call.numbers("scales"), sizes = call.known(1);
  if (greater(scales.size(), sizes.size()) != x.shape.rank - 2)
    return call.invalid() << "needs a scale or a size for each axis of the image";
  const ResizedAxis::Source source = filter.kernel == Kernel::kNearest
                                         ? pytorch_source_on<float, Grid::kAsymmetric>
                                     : aligns_corners ? pytorch_source<Grid::kCorners>(x.type)
                                                      : pytorch_source<Grid::kHalfPixel>(x.type);
  ResizedAxes axes;
  for (int i = 0; i < x.shape.rank - 2; ++i) {
    const std::int64_t from = x.shape[2 + i];
    const double scale = i < scales.size() ? scales.at(i).real : 0;
    const std::int64_t to =
        i < sizes.size() ? sizes[i] : Number(scale * static_cast<double>(from)).integer;
    const ResizedAxis axis{from, to, scale, source};
    if (call.builder.check({to}) && !pytorchs_kernels_agree(axis, filter.kernel, x.type))
      return call.misshapen() << "has a scale at which PyTorch's own kernels differ, at this size";
    if (to != from) axes[2 + i] = axis;
  }
  return resample(call, filter, axes);
}

constexpr Lowering kAll[] = {
    {"Resize", 1, 4, resize, 0b1110},
    {"Upsample", 1, 2, upsample, 0b10},
    {"specconv.Interpolate", 1, 2, interpolate_as_pytorch, 0b10},
};

}  // namespace

constinit const Family kResizing = {"resizing", kAll};

}  // namespace specconv::onnx

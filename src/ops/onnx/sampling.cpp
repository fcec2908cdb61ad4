// Sampling an image at a grid of points, and making such a grid.
#include "ops/onnx/lowering.hpp"
#include "ops/primitives/grid_sample.hpp"

namespace specconv::onnx {
namespace {

using kernels::Sampling;

Value& grid_sample(Call& call) {
  Builder& builder = call.builder;
  // The last three are the names before opset 20.
  const int mode =
      call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"}) % 3;
  const int padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const Sampling how{static_cast<Sampling::Mode>(mode), static_cast<Sampling::Padding>(padding),
                     call.flag("align_corners")};
  Value &x = call.input(), &grid = call.input(1);
  const int rank = x.shape.rank - 2;
  if (rank < 1 || rank > SC_MAX_RANK) {
    return call.misshapen() << "takes images of 1 to " << SC_MAX_RANK << " axes, but its input is "
                            << x.shape;
  }
  if (grid.shape.rank != x.shape.rank || grid.shape[0] != x.shape[0] ||
      grid.shape[rank + 1] != rank || x.shape.pixels() == 0) {
    return call.misshapen() << "cannot sample " << x.shape << " at a grid of " << grid.shape;
  }
  Shape result = x.shape;
  for (int axis = 0; axis < rank; ++axis) result[2 + axis] = grid.shape[1 + axis];
  Value& points = reshape(builder, grid, {result.samples(), result.pixels(), rank});
  Value& y = builder.compute(kGridSample, {&x, &points}, &how,
                             {result.samples(), result.channels(), result.pixels()});
  return reshape(builder, y, result);
}

// Each pixel's place from -1 to 1, as x, y, perhaps z, and 1, times its sample's matrix. The grid
// grows from one point, an axis at a time, by adding that axis's term to copies of all that it has.
Value& affine_grid(Call& call) {
  Builder& builder = call.builder;
  const bool aligns_corners = call.flag("align_corners");
  const Shape image = call.shape(call.known(1));
  const int rank = image.rank - 2;
  if (!builder.check(image)) return builder.nothing();
  if (rank < 2 || rank > 3 || call.input().shape != Shape{image.samples(), rank, rank + 1})
    return call.misshapen() << "cannot apply " << call.input().shape << " to images of " << image;
  const std::int64_t samples = image.samples();
  const auto column = [&](int number) -> Value& {
    return swap_last_axes(builder, slice(builder, call.input(), 2, number, 1));
  };
  Value* grid = &column(rank);
  std::int64_t points = 1;
  for (int axis = image.rank - 1; axis >= 2; points *= image[axis--]) {
    const auto size = static_cast<double>(image[axis]), span = aligns_corners ? size - 1 : size;
    Value& places = builder.tabulate(builder.real_type(), {image[axis], 1}, [&](std::int64_t i) {
      return span > 0 ? (2 * static_cast<double>(i) + 1 - size) / span : -1.0;
    });
    const Shape row{samples, 1, points * rank};
    Value& slopes = expand(builder, column(image.rank - 1 - axis), {samples, points, rank});
    grid = &multiply_add(builder, reshape(builder, slopes, row), places,
                         &reshape(builder, *grid, row));
  }
  Shape result = without(image, 2U);
  builder.push(result, rank);
  return reshape(builder, *grid, result);
}

constexpr Lowering kAll[] = {{"AffineGrid", 2, 2, affine_grid, 0b10},
                             {"GridSample", 2, 2, grid_sample}};

}  // namespace

constinit const Family kSampling = {"sampling", kAll};

}  // namespace specconv::onnx

// GridSample.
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

constexpr Lowering kAll[] = {{"GridSample", 2, 2, grid_sample}};

}  // namespace

constinit const Family kSampling = {"sampling", kAll};

}  // namespace specconv::onnx

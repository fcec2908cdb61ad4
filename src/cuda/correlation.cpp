#include "cuda/correlation.hpp"

#include <algorithm>

namespace specconv::cuda {
namespace {

Placement spaced(Index elements, Index spacing, Index stride) {
  const auto extent = static_cast<int>((elements - 1) * spacing + 1);
  return {.origin = 0,
          .step = 0,
          .points = extent,
          .extent = extent,
          .spacing = spacing,
          .tiles = 1,
          .stride = stride};
}

// Narrows the kernel to the taps from the first that can meet the source to the last.
void drop_idle_taps(CorrelationAxis& axis) {
  const Index spacing = axis.kernel.spacing;
  const Index origin = axis.source.origin;
  const Index last = (axis.kernel.extent - 1) / spacing;
  const Index begin = clamped<Index>(ceil_div(1 - origin - axis.results(), spacing), 0, last);
  const Index end = clamped(ceil_div(axis.source.extent - origin, spacing), begin + 1, last + 1);
  axis.kernel.origin = static_cast<int>(begin * spacing);
  axis.kernel.points = static_cast<int>((end - 1 - begin) * spacing + 1);
  axis.source.origin += axis.kernel.origin;
  axis.source.points = axis.results() + axis.window() - 1;
}

int step_of(const CorrelationAxis& axis, int size) {
  return size >= axis.whole_size() ? axis.results() : size - axis.window() + 1;
}

void describe_images(const Correlation& correlation, const conv::TensorLayout& tensor, int channels,
                     int items, Side& side) {
  side.dtype = correlation.dtype;
  side.count = {correlation.groups, items, channels};
  side.group_stride = channels * tensor.stride[1];
  side.sample_stride = tensor.stride[0];
  side.channel_stride = tensor.stride[1];
}

void describe_kernel(const Correlation& correlation, Side& side) {
  const conv::TensorLayout& weight = correlation.kernel;
  const bool flipped = correlation.pass == SC_PASS_INPUT_GRAD;
  side.dtype = correlation.dtype;
  side.count = {correlation.groups, correlation.destination_channels, correlation.source_channels};
  side.group_stride = weight.size[0] / correlation.groups * weight.stride[0];
  side.sample_stride = weight.stride[flipped ? 1 : 0];
  side.channel_stride = weight.stride[flipped ? 0 : 1];
  for (int a = 2; flipped && a < conv::kTensorAxes; ++a) {
    side.first_offset += (weight.size[a] - 1) * weight.stride[a];
  }
}

}  // namespace

Range filled_points(const Placement& axis) {
  return {clamped<Index>(-axis.origin, 0, axis.points),
          clamped<Index>(Index{axis.extent} - axis.origin, 0, axis.points)};
}

int CorrelationAxis::whole_size() const {
  const auto [begin, end] = filled_points(source);
  return static_cast<int>(std::max<Index>({results(), window(), end, source.points - begin}));
}

Correlation::Correlation(const conv::Problem& problem, sc_passes one_pass)
    : pass(one_pass),
      dtype(problem.dtype),
      batch(static_cast<int>(problem.batch)),
      groups(static_cast<int>(problem.groups)),
      source_channels(static_cast<int>(problem.group_inputs)),
      destination_channels(static_cast<int>(problem.group_outputs)),
      source(problem.input),
      kernel(is_gradient() ? problem.weight_grad : problem.weight),
      destination(is_gradient() ? problem.output_grad : problem.output) {
  const bool backward = pass == SC_PASS_INPUT_GRAD;
  if (backward) {
    std::swap(source_channels, destination_channels);
    source = problem.output_grad;
    destination = problem.input_grad;
  }
  for (int a = 0; a < kAxes; ++a) {
    const conv::Axis& real = problem.axis[a];
    const int t = 2 + a;
    axis[a] = {spaced(source.size[t], backward ? real.stride : 1, source.stride[t]),
               spaced(real.taps, real.dilation, backward ? -kernel.stride[t] : kernel.stride[t]),
               spaced(destination.size[t], backward ? 1 : real.stride, destination.stride[t])};
    axis[a].source.origin =
        static_cast<int>(backward ? real.padding - (axis[a].kernel.extent - 1) : -real.padding);
    drop_idle_taps(axis[a]);
  }
}

double Tiling::count_items(const Correlation& correlation, const TileSize& tile_size) {
  double items = correlation.batch;
  for (int a = 0; a < kAxes; ++a) {
    const CorrelationAxis& axis = correlation.axis[a];
    items *= ceil_div(axis.results(), step_of(axis, tile_size[a]));
  }
  return items;
}

Tiling::Tiling(const Correlation& correlation, const TileSize& tile_size) : size(tile_size) {
  const auto items = static_cast<int>(count_items(correlation, size));
  describe_images(correlation, correlation.source, correlation.source_channels, items, source);
  describe_images(correlation, correlation.destination, correlation.destination_channels, items,
                  destination);
  describe_kernel(correlation, kernel);
  Side& written = correlation.is_gradient() ? kernel : destination;
  for (int a = 0; a < kAxes; ++a) {
    const CorrelationAxis& axis = correlation.axis[a];
    const int step = step_of(axis, size[a]);
    kernel.axis[a] = axis.kernel;
    source.axis[a] = axis.source;
    destination.axis[a] = axis.destination;
    source.axis[a].step = destination.axis[a].step = destination.axis[a].points = step;
    source.axis[a].tiles = destination.axis[a].tiles = ceil_div(axis.results(), step);
    source.axis[a].points = lesser(size[a], axis.source.points);
    for (Side* side : {&source, &kernel, &destination}) {
      side->walk.size[a] = a == kAxes - 1 ? columns() : size[a];
    }
    written.walk.size[a] = written.axis[a].points;

    const Range filled = step == axis.results() ? filled_points(axis.source) : Range{0, size[a]};
    nonzero.window[a] = axis.window();
    nonzero.dilation[a] = axis.kernel.spacing;
    nonzero.filled_begin[a] = static_cast<int>(filled.begin);
    nonzero.filled_end[a] = static_cast<int>(filled.end);
  }
  nonzero.pitch[2] = round_up(size[2], 8);
  nonzero.pitch[1] = size[1] * nonzero.pitch[2];
  nonzero.pitch[0] = size[0] * nonzero.pitch[1];
}

void Tiling::attach(const Operands& operands) {
  source.data = operands.source;
  kernel.data = operands.kernel;
  destination.data = operands.destination;
  destination.bias = operands.bias;
  source.outliers = operands.source_marks;
  kernel.outliers = destination.outliers = operands.other_marks;
}

}  // namespace specconv::cuda

#include "conv/sweep.hpp"

#include <cstdint>
#include <numeric>

namespace specconv::conv {
namespace {

Range live_taps_of(const Axis& axis) {
  const Index last_start = (axis.output - 1) * axis.stride - axis.padding;
  const Index begin = clamped<Index>(ceil_div(-last_start, axis.dilation), 0, axis.taps - 1);
  const Index end = ceil_div(axis.input + axis.padding, axis.dilation);
  return {begin, clamped(end, begin + 1, axis.taps)};
}

// The indices at which some class and phase is inside the tensor.
Range filled_range(const SideAxis& axis, Index classes) {
  const Index spread = (classes - 1) * axis.class_shift + (axis.phases - 1) * axis.phase_shift;
  return {ceil_div(-axis.origin - spread, axis.step), ceil_div(axis.size - axis.origin, axis.step)};
}

void add_axis(const Axis& real, Range live_taps, int a, Sweep& sweep) {
  sweep.real_axis[a] = real;
  SweepAxis& axis = sweep.axis[a];
  axis.live_taps = live_taps;
  const Index taps = axis.live_taps.size();
  const Index dilation = taps > 1 ? real.dilation : real.stride;
  const Index common = std::gcd(real.stride, dilation);
  const Index output_step = dilation / common;
  axis.tap_step = real.stride / common;
  axis.taps = ceil_div(taps, axis.tap_step);
  axis.classes = lesser(output_step, real.output);

  // Any step past the padded image acts alike, and the true one could overflow.
  const Index origin = axis.live_taps.begin * real.dilation - real.padding;
  const Index reach = (real.output - 1) * real.stride + (taps - 1) * dilation + 1;
  const std::int64_t period = std::int64_t{axis.tap_step} * dilation;
  const Index past_the_end = greater(real.input - origin, reach + greater<Index>(origin, 0));
  const auto step = static_cast<Index>(lesser<std::int64_t>(period, past_the_end));
  SideAxis input{real.input, origin, step, real.stride, dilation, lesser(axis.tap_step, taps)};
  SideAxis output{real.output, 0, lesser(output_step, real.output), 1, 0, 1};

  if (sweep.is_forward()) {
    axis.extent = ceil_div(real.output, output_step);
  } else {
    const Range filled = filled_range(input, axis.classes);
    axis.extent = greater<Index>(filled.size(), 1);
    input.origin += filled.begin * input.step;
    output.origin += (filled.begin - (axis.taps - 1)) * output.step;
  }
  sweep.source.axis[a] = sweep.is_forward() ? input : output;
  sweep.destination.axis[a] = sweep.is_forward() ? output : input;
  const Range filled = filled_range(sweep.source.axis[a], axis.classes);
  const Index read = axis.extent + axis.taps - 1;
  axis.filled = {clamped<Index>(filled.begin, 0, read), clamped<Index>(filled.end, 0, read)};
  sweep.skips_inputs |= std::int64_t{axis.classes} * input.phases != period;
  sweep.has_idle_taps |= real.has_idle_taps();
}

}  // namespace

Sweep make_sweep(const Problem& problem, Direction direction, const Sweep* like) {
  Sweep sweep{};
  sweep.direction = direction;
  sweep.batch = problem.batch;
  sweep.groups = problem.groups;
  for (int a = 0; a < kAxes; ++a) {
    const Axis& axis = problem.axis[a];
    add_axis(axis, like != nullptr ? like->axis[a].live_taps : live_taps_of(axis), a, sweep);
  }
  Side& input = sweep.is_forward() ? sweep.source : sweep.destination;
  Side& output = sweep.is_forward() ? sweep.destination : sweep.source;
  input.channels = problem.group_inputs;
  input.phases = input.axis[0].phases * input.axis[1].phases * input.axis[2].phases;
  output.channels = problem.group_outputs;
  output.phases = 1;
  return sweep;
}

}  // namespace specconv::conv

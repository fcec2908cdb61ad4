#include "conv/solvers/in_place/regions.hpp"

#include <numeric>

namespace specconv::conv::in_place {

Regions::Regions(const Request& request, const TensorLayout& destination, bool slides)
    : source_(request.source), destination_(destination) {
  for (int a = 0; a < kAxes; ++a) {
    cut_axis(request.sweep.real_axis[a], request.sweep.is_forward(), axis_[a]);
  }
  if (kernels::Slide::kMostTaps == 0 || !slides) return;
  const Axis& real = request.sweep.real_axis[kAxes - 1];
  AxisSpans& line = axis_[kAxes - 1];
  line.count = 1;
  line.span[0] = {0,
                  destination.size[1 + kAxes],
                  -padding_of_line(request.sweep),
                  {request.sweep.is_forward() ? 0 : real.taps - 1, 1}};
}

// Going backward, the positions with one remainder by the stride are a class: only some taps can
// reach them.
void Regions::cut_axis(const Axis& real, bool is_forward, AxisSpans& spans) const {
  const Index dilation = real.taps > 1 ? real.dilation : 1;
  const Index common = is_forward ? 1 : std::gcd(real.stride, dilation);
  spans.taps = real.taps;
  spans.step = is_forward ? 1 : real.stride;
  spans.source_step = is_forward ? real.stride : 1;
  spans.tap_step = spans.step / common;
  spans.tap_shift = is_forward ? dilation : -dilation / common;
  spans.count = 0;
  if (is_forward)
    return spans.add_class({0, real.output, -real.padding, {0, real.taps}}, real.input);
  for (Index first = 0; first < lesser(real.stride, real.input); ++first) {
    Span whole{first, ceil_div(real.input - first, real.stride), 0, {}};
    for (Index tap = 0; tap < lesser(spans.tap_step, real.taps); ++tap) {
      const Index reach = first + real.padding - tap * dilation;
      if (reach % real.stride != 0) continue;
      whole.source = reach / real.stride;
      whole.taps = {tap, ceil_div(real.taps - tap, spans.tap_step)};
    }
    spans.add_class(whole, real.output);
  }
}

// A new span starts wherever a tap enters or leaves the source.
void Regions::AxisSpans::add_class(const Span& whole, Index source_size) {
  struct {
    Index begin, end;
  } inside[kMostTaps];  // not Ranges, which would all be cleared first
  for (Index j = 0; j < whole.taps.count; ++j) {
    const Index start = whole.source + j * tap_shift;
    inside[j] = {ceil_div(-start, source_step), ceil_div(source_size - start, source_step)};
  }
  for (Index i = 0, end = 0; i < whole.count; i = end) {
    end = whole.count;
    Span part{whole.first + i * step, 0, 0, {}};
    for (Index j = 0; j < whole.taps.count; ++j) {
      if (inside[j].begin > i) end = lesser(end, inside[j].begin);
      if (inside[j].begin > i || inside[j].end <= i) continue;
      end = lesser(end, inside[j].end);
      if (part.taps.count++ > 0) continue;
      part.taps.first = whole.taps.first + j * tap_step;
      part.source = whole.source + i * source_step + j * tap_shift;
    }
    part.count = end - i;
    span[count++] = part;
  }
}

Box Regions::everything() const {
  const Index* size = destination_.size;
  return {{{0, size[0]}, {0, size[2]}, {0, size[3]}, {0, size[4]}}};
}

Region Regions::start(Range samples) const {
  Region region{};
  Positions& positions = region.positions;
  positions.count[0] = samples.size();
  positions.source = samples.begin * source_.stride[0];
  positions.destination = samples.begin * destination_.stride[0];
  positions.source_stride[0] = source_.stride[0];
  positions.destination_stride[0] = destination_.stride[0];
  for (int a = 0; a < kAxes; ++a) {
    positions.source_stride[1 + a] = axis_[a].source_step * source_.stride[2 + a];
    positions.destination_stride[1 + a] = axis_[a].step * destination_.stride[2 + a];
  }
  return region;
}

bool Regions::restrict_to(int a, const Span& span, Range range, Region& region) const {
  const AxisSpans& spans = axis_[a];
  const Index begin = greater<Index>(ceil_div(range.begin - span.first, spans.step), 0);
  const Index end = lesser(ceil_div(range.end - span.first, spans.step), span.count);
  if (end <= begin) return false;
  Positions& positions = region.positions;
  positions.count[1 + a] = end - begin;
  positions.source += (span.source + begin * spans.source_step) * source_.stride[2 + a];
  positions.destination += (span.first + begin * spans.step) * destination_.stride[2 + a];
  region.window.axis[a] = span.taps;
  return true;
}

}  // namespace specconv::conv::in_place

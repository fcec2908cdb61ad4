// Weighted picks along one axis: resizing, gathering, and padding that repeats the image.
#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

void resample_slice(const Node& node, const Frame& frame, const Shape& slice, Tensor from,
                    Tensor to, Index position, StopCheck& check) {
  const auto& [axis, taps, indices, weights] = node.attributes<Resample>();
  to = to.moved(axis, position);
  const std::int64_t elements = slice.elements();
  if (check.stops_before(elements + taps)) return;
  if (weights == nullptr) {
    return run_copy(frame, slice, from.moved(axis, indices[position]), to);
  }
  Tensor sum;
  for (Index tap = position * taps; tap < (position + 1) * taps; ++tap) {
    if (weights[tap] == 0) continue;  // or a neighbour's Inf would give NaN
    if (check.stops_before(elements)) return;
    double wide = weights[tap];
    auto single = static_cast<float>(wide);
    const sc_element_type type = frame.kernels().type;
    void* const weight = type == SC_ELEMENT_FLOAT64 ? static_cast<void*>(&wide) : &single;
    run_map(frame, {Binary::kMul}, slice,
            {to, from.moved(axis, indices[tap]), {static_cast<std::byte*>(weight), {}, type}, sum});
    sum = to;
  }
  if (sum.data == nullptr) run_zero(frame, slice, to);
}

void run(const Node& node, const Frame& frame) {
  const Value& output = node.output();
  const int axis = node.attributes<Resample>().axis;
  const Tensor from = tensor_of(frame, node.input()), to = tensor_of(frame, output);
  // Each worker takes a few rows of a slower axis through all positions, while they are in cache.
  constexpr std::int64_t kSliceElements = 1024;
  Shape slice = output.shape;
  slice[axis] = 1;
  int outer = axis;
  for (int other = 0; other < slice.rank; ++other) {
    if (slice[other] > 1 && to.strides[other] > to.strides[outer]) outer = other;
  }
  const std::int64_t rows = slice[outer];
  if (slice.elements() == 0) return;
  const std::int64_t run = clamped<std::int64_t>(kSliceElements * rows / slice.elements(), 1, rows);
  const auto positions = static_cast<Index>(output.shape[axis]);
  const Team team = team_for(output.shape.elements(), frame);
  team.split(static_cast<Index>(ceil_div(rows, run)) * positions, [&](int, Range share) {
    const Frame own = alone(frame);
    Shape part = slice;
    StopCheck check(frame.context);
    for (Index task = share.begin; task < share.end && !check.is_stopped(); ++task) {
      const std::int64_t first = task / positions * run;
      part[outer] = lesser(run, rows - first);
      resample_slice(node, own, part, from.moved(outer, first), to.moved(outer, first),
                     task % positions, check);
    }
  });
}

}  // namespace

constexpr Operator kResample{
    .name = "Resample",
    .attribute_bytes = sizeof(Resample),
    .request =
        [](const Node& node) { want_fastest(node.input(), node.output().place.wanted_axis); },
    .place = [](const Node& node) { give_own_memory(node.output(), fastest_axis(node.input())); },
    .writes_any_strides = true,
    .run = run,
};

}  // namespace specconv::ops

// Weighted picks along one axis: resizing, gathering, and padding that repeats the image.
#include <utility>

#include "ops/primitives/line_job.hpp"

namespace specconv::ops {
namespace {

// A worker asks the rule for the taps of a few positions, and then takes every line through those.
struct Tables {
  Index positions, entries;

  explicit Tables(const Node& node) {
    constexpr Index kEntries = kHasVectors ? 2048 : 64;
    const auto& resample = node.attributes<Resample>();
    positions = static_cast<Index>(
        clamped<std::int64_t>(kEntries / resample.taps, 1, node.output().shape[resample.axis]));
    entries = positions * resample.taps;
  }

  std::int64_t worker_bytes() const {
    return whole_lines(entries * std::int64_t{sizeof(double) + sizeof(std::int32_t)});
  }
};

int workers_of(const Node& node, int threads) {
  return workers_for(node.output().shape.elements() * node.attributes<Resample>().taps, threads);
}

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error*) {
  needs.scratch_bytes = Tables(node).worker_bytes() * workers_of(node, target.machine.threads);
  return SC_OK;
}

void run_positions(const Node& node, const Frame& frame, int worker, Range positions) {
  const auto& resample = node.attributes<Resample>();
  const int axis = resample.axis;
  const Tables tables(node);
  auto* const weights = reinterpret_cast<double*>(frame.scratch() + worker * tables.worker_bytes());
  auto* const indices = reinterpret_cast<std::int32_t*>(weights + tables.entries);
  const Tensor from = tensor_of(frame, node.input());
  Shape lines = node.output().shape;
  lines[axis] = 1;
  StopCheck check(frame.context);
  for (Index first = positions.begin; first < positions.end; first += tables.positions) {
    const Index count = lesser(tables.positions, positions.end - first);
    if (check.stops_before(lines.elements() * count * resample.taps)) return;
    resample.find_taps(resample.rule, {first, first + count}, indices, weights);
    const Tensor to = tensor_of(frame, node.output()).moved(axis, first);
    const LoopNest nest(lines, {to.strides, from.strides}, count * resample.taps);
    nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
      perform_on(frame.target.machine.isa,
                 kernels::ResampleJob{block.extent, count, resample.taps, indices,
                                      resample.weighs ? weights : nullptr,
                                      lines_of(block, 1, from, from.strides[axis]),
                                      lines_of(block, 0, to, to.strides[axis])});
    });
  }
}

// Workers share the positions where that gives each long runs of memory, and else the lines.
void run(const Node& node, const Frame& frame) {
  constexpr std::int64_t kLongRun = 4096;
  const Value& output = node.output();
  if (output.shape.elements() == 0) return;
  const int axis = node.attributes<Resample>().axis, workers = workers_of(node, frame.workers);
  const auto positions = static_cast<Index>(output.shape[axis]);
  if (positions < 8 * workers || output.place.strides[axis] * positions < kLongRun * workers)
    return run_positions(node, frame, 0, {0, positions});
  Team(frame.context, workers).split(positions, [&](int worker, Range share) {
    run_positions(node, alone(frame), worker, share);
  });
}

}  // namespace

constexpr Operator kResample{
    .name = "Resample",
    .attribute_bytes = sizeof(Resample),
    .plan = plan,
    .request =
        [](const Node& node) { want_fastest(node.input(), node.output().place.wanted_axis); },
    .place = [](const Node& node) { give_own_memory(node.output(), fastest_axis(node.input())); },
    .writes_any_strides = true,
    .run = run,
};

}  // namespace specconv::ops

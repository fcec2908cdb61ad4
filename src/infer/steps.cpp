// Runs the steps of a plan.
#include <utility>

#include "graph/frame.hpp"
#include "infer/plan.hpp"

namespace specconv::infer {
namespace {

using graph::Frame;

template <class P>
Frame<P> frame_for(const sc_graph_plan& plan, const kernels::Table<P>& table,
                   const sc_context& context) {
  Frame<P> frame{table, context, plan.machine.threads};
  frame.strided = &kernels::strided_kernels_for<typename P::Storage>(plan.machine.isa);
  frame.narrow = kernels::narrow_kernels_for(plan.machine);
  frame.context.clock = nullptr;  // or a convolution would add its phases to the steps' times
  frame.context.phase_times = nullptr;
  return frame;
}

template <class P>
sc_status run(const sc_graph_plan& plan, Range steps, const Arrays& arrays,
              const sc_context& context, sc_error* error) {
  const auto table = kernels::table_for<P>(plan.machine.isa);
  Frame<P> frame = frame_for(plan, table, context);
  frame.graph_inputs = arrays.inputs;
  frame.graph_outputs = arrays.outputs;
  frame.arena = arrays.arena;
  const bool is_timed = context.clock != nullptr && context.phase_times != nullptr;
  double start = is_timed ? context.clock() : 0;
  for (Index first = steps.begin, end = first; first < steps.end; first = end) {
    const graph::Stretch* const stretch = plan.steps[end++]->stretch;
    while (stretch != nullptr && end < steps.end && plan.steps[end]->stretch == stretch) ++end;
    for (frame.turn = 0; frame.turn < (stretch != nullptr ? stretch->turns : 1); ++frame.turn) {
      for (Index i = first; i < end; ++i) {
        const graph::Node& step = *plan.steps[i];
        if (frame.turn >= step.turns()) continue;
        step.op->routines<P>().forward(step, frame);
        if (context.should_stop != nullptr && context.should_stop(context.stop_argument) != 0) {
          return Failure(error, SC_STOPPED) << "stopped on request";
        }
        if (!is_timed) continue;
        const double now = context.clock();
        context.phase_times[i] += now - std::exchange(start, now);
      }
    }
  }
  return SC_OK;
}

}  // namespace

sc_status check_arrays(const sc_graph_plan& plan, const void* const* inputs, void* const* outputs,
                       sc_error* error) {
  for (const graph::Value& input : plan.graph.inputs()) {
    if (input.readers == nullptr || input.shape.elements() == 0) continue;
    if (inputs == nullptr || inputs[input.place.input] == nullptr)
      return Failure(error, SC_INVALID_ARGUMENT) << "an input is null";
  }
  for (const graph::Use& use : plan.graph.outputs()) {
    if (outputs == nullptr ||
        (use.value->shape.elements() > 0 && outputs[use.value->place.output] == nullptr)) {
      return Failure(error, SC_INVALID_ARGUMENT) << "an output is null";
    }
  }
  return SC_OK;
}

std::byte* take_arena(const sc_graph_plan& plan, sc_context& context) {
  std::byte* const arena = align_to_line(context.workspace);
  context.workspace = arena + plan.footprint.arena_bytes;
  context.workspace_bytes = static_cast<std::size_t>(plan.footprint.scratch_bytes);
  return arena;
}

void prepare_steps(sc_graph_plan& plan, sc_context context) {
  context.should_stop = nullptr;  // other plans may come to rely on these weights
  with_precision(plan.dtype, [&]<class P>(P) {
    const auto table = kernels::table_for<P>(plan.machine.isa);
    const Frame<P> frame = frame_for(plan, table, context);
    for (const graph::Node* step : plan.steps) {
      if (const auto prepare = step->op->routines<P>().prepare) prepare(*step, frame);
    }
  });
  plan.is_prepared = true;
}

sc_status run_steps(const sc_graph_plan& plan, Range steps, const Arrays& arrays,
                    const sc_context& context, sc_error* error) {
  return with_precision(plan.dtype,
                        [&]<class P>(P) { return run<P>(plan, steps, arrays, context, error); });
}

}  // namespace specconv::infer

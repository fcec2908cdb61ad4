// Runs the steps of a plan.
#include <utility>

#include "graph/frame.hpp"
#include "infer/plan.hpp"
#include "ops/strided/loops.hpp"

namespace specconv::infer {
namespace {

using graph::Frame;
using graph::Stretch;
using ops::strided::wants_stop;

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
class StepRunner {
 public:
  StepRunner(const sc_graph_plan& plan, const Frame<P>& frame, const sc_context& context)
      : plan_(plan),
        frame_(frame),
        clock_(context.phase_times != nullptr ? context.clock : nullptr),
        times_(context.phase_times),
        start_(clock_ != nullptr ? clock_() : 0) {}

  void run_step(Index number, const Frame<P>& frame) {
    step(number).op->template routines<P>().forward(step(number), frame);
    if (frame.worker == 0) charge(number);
  }

  // A step that runs once may need the first turn of those before it, so the workers meet there.
  void run_stretch(const Stretch& stretch, Range steps) {
    Range waiting{steps.begin, steps.begin};
    for (; waiting.end < steps.end; ++waiting.end) {
      if (step(waiting.end).takes_turns) continue;
      if (waiting.size() > 0)
        on_workers(stretch, [&](Frame<P>& own) { take_turn(stretch, waiting, own); });
      run_step(waiting.end, frame_);
      waiting.begin = waiting.end + 1;
    }
    on_workers(stretch, [&](Frame<P>& own) {
      for (; own.round < stretch.rounds() && !wants_stop(own.context); ++own.round)
        take_turn(stretch, own.round == 0 ? waiting : steps, own);
    });
    for (Index i = steps.begin; i < steps.end; ++i) {
      const auto join = step(i).op->template routines<P>().join_turns;
      if (join == nullptr || !step(i).takes_turns) continue;
      join(step(i), frame_);
      charge(i);
    }
  }

 private:
  const graph::Node& step(Index number) const { return *plan_.steps[number]; }

  void charge(Index number) {
    if (clock_ == nullptr) return;
    const double now = clock_();
    times_[number] += now - std::exchange(start_, now);
  }

  // Calls body(a frame of the worker's own).
  template <class Body>
  void on_workers(const Stretch& stretch, const Body& body) const {
    Team(frame_.context, stretch.workers).split(stretch.workers, [&](int worker, Range) {
      Frame<P> own = frame_;
      if (stretch.workers > 1) {
        const std::int64_t bytes = plan_.footprint.worker_scratch_bytes;
        own.workers = 1;
        own.worker = worker;
        own.context.workspace = static_cast<std::byte*>(own.context.workspace) + worker * bytes;
        own.context.workspace_bytes = static_cast<std::size_t>(bytes);
      }
      body(own);
    });
  }

  void take_turn(const Stretch& stretch, Range steps, Frame<P>& own) {
    own.turn = own.worker * stretch.rounds() + own.round;
    for (Index i = steps.begin; i < steps.end; ++i) {
      if (step(i).takes_turns) run_step(i, own);
    }
  }

  const sc_graph_plan& plan_;
  const Frame<P>& frame_;
  double (*clock_)();  // or null
  double* times_;
  double start_;
};

template <class P>
sc_status run(const sc_graph_plan& plan, Range steps, const Arrays& arrays,
              const sc_context& context, sc_error* error) {
  const auto table = kernels::table_for<P>(plan.machine.isa);
  Frame<P> frame = frame_for(plan, table, context);
  frame.graph_inputs = arrays.inputs;
  frame.graph_outputs = arrays.outputs;
  frame.arena = arrays.arena;
  StepRunner<P> runner(plan, frame, context);
  for (Index first = steps.begin, end = first; first < steps.end; first = end) {
    if (const Stretch* const stretch = plan.steps[end++]->stretch) {
      while (end < steps.end && plan.steps[end]->stretch == stretch) ++end;
      runner.run_stretch(*stretch, {first, end});
    } else {
      runner.run_step(first, frame);
    }
    if (wants_stop(context)) return Failure(error, SC_STOPPED) << "stopped on request";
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

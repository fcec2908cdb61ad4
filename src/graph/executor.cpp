#include "graph/executor.hpp"

#include <utility>

namespace specconv::graph {
namespace {

class Executor {
 public:
  Executor(const Plan& plan, const Frame& frame, Stopwatch stopwatch)
      : plan_(plan),
        frame_(frame),
        clock_(stopwatch.times != nullptr ? stopwatch.clock : nullptr),
        times_(stopwatch.times),
        start_(clock_ != nullptr ? clock_() : 0) {}

  void run_step(Index number, const Frame& frame) {
    step(number).op->run(step(number), frame);
    if (frame.worker == 0) charge(step(number));
  }

  // A step that runs once may need the first micro-batch of those before it, so the workers meet
  // there.
  void run_group(const FusedGroup& group, Range steps) {
    Range waiting{steps.begin, steps.begin};
    for (; waiting.end < steps.end; ++waiting.end) {
      if (step(waiting.end).is_split) continue;
      if (waiting.size() > 0)
        on_workers(group, [&](Frame& own) { run_micro_batch(group, waiting, own); });
      run_step(waiting.end, frame_);
      waiting.begin = waiting.end + 1;
    }
    on_workers(group, [&](Frame& own) {
      for (; own.round < group.rounds() && !wants_stop(own.context); ++own.round)
        run_micro_batch(group, own.round == 0 ? waiting : steps, own);
    });
    for (Index i = steps.begin; i < steps.end; ++i) {
      if (step(i).op->join_sums == nullptr || !step(i).is_split) continue;
      step(i).op->join_sums(step(i), frame_);
      charge(step(i));
    }
  }

 private:
  const Node& step(Index number) const { return *plan_.steps[number]; }

  void charge(const Node& node) {
    if (clock_ == nullptr || node.label.number < 0) return;
    const double now = clock_();
    times_[node.label.number] += now - std::exchange(start_, now);
  }

  // Calls body(a frame of the worker's own).
  template <class Body>
  void on_workers(const FusedGroup& group, const Body& body) const {
    Team(frame_.context, group.workers).split(group.workers, [&](int worker, Range) {
      Frame own = frame_;
      if (group.workers > 1) {
        const std::int64_t bytes = plan_.footprint.worker_scratch_bytes;
        own.workers = 1;
        own.worker = worker;
        own.context.workspace = own.scratch() + worker * bytes;
        own.context.workspace_bytes = static_cast<std::size_t>(bytes);
        if (worker > 0) own.context.phase_times = nullptr;
      }
      body(own);
    });
  }

  void run_micro_batch(const FusedGroup& group, Range steps, Frame& own) {
    own.micro_batch = own.worker * group.rounds() + own.round;
    for (Index i = steps.begin; i < steps.end; ++i) {
      if (step(i).is_split) run_step(i, own);
    }
  }

  const Plan& plan_;
  const Frame& frame_;
  double (*clock_)();  // or null
  double* times_;
  double start_;
};

}  // namespace

void prepare(const Plan& plan, const Arrays& arrays, sc_context context) {
  context.should_stop = nullptr;  // other plans may come to rely on these weights
  const Frame frame{plan.target, arrays, context, plan.target.machine.threads};
  for (const Node* step : plan.steps) {
    if (step->op->prepare != nullptr) step->op->prepare(*step, frame);
  }
}

bool run(const Plan& plan, Range steps, const Arrays& arrays, const sc_context& context,
         Stopwatch stopwatch) {
  const Frame frame{plan.target, arrays, context, plan.target.machine.threads};
  Executor executor(plan, frame, stopwatch);
  for (Index first = steps.begin, end = first; first < steps.end; first = end) {
    if (const FusedGroup* const group = plan.steps[end++]->group) {
      while (end < steps.end && plan.steps[end]->group == group) ++end;
      executor.run_group(*group, {first, end});
    } else {
      executor.run_step(first, frame);
    }
    if (wants_stop(context) || __atomic_load_n(&arrays.fault->status, __ATOMIC_RELAXED) != SC_OK)
      return false;
  }
  return true;
}

}  // namespace specconv::graph

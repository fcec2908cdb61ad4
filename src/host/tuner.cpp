#include "host/tuner.hpp"

#include <limits>
#include <new>
#include <sstream>

#include "base/failure.hpp"
#include "host/schedule_timing.hpp"
#include "host/tuning_cache.hpp"

namespace specconv::host {
namespace {

using conv::AnySweepPlan;

constexpr Shortlist kShortlist{12, 2.0};
constexpr double kSecondsPerSweep = 0.2;

std::string subject_of(const sc_conv_plan& plan, const sc_conv_options& options) {
  const conv::Problem& problem = plan.problem;
  std::ostringstream text;
  text << "cpu" << cpu_name() << ' ' << sc_isa_name(plan.machine.isa)
       << (plan.narrow.types() != 0 ? "+bf16" : "") << " threads " << plan.machine.threads
       << " caches " << plan.machine.l1_bytes << ' ' << plan.machine.l2_bytes << ' '
       << plan.machine.l3_bytes << ' ' << sc_algorithm_name(options.algorithm) << " passes "
       << options.passes << " flags " << (options.flags & ~std::uint32_t{SC_CONV_TRANSPOSED})
       << " cap " << options.workspace_cap_bytes << " dtype " << problem.dtype << " groups "
       << problem.groups << " axes";
  for (const conv::Axis& axis : problem.axis) {
    text << ' ' << axis.stride << ' ' << axis.dilation << ' ' << axis.padding;
  }
  for (const conv::TensorLayout& tensor :
       {problem.input, problem.weight, problem.output, problem.input_grad, problem.weight_grad,
        problem.output_grad}) {
    text << " tensor";
    for (int a = 0; a < conv::kTensorAxes; ++a)
      text << ' ' << tensor.size[a] << ':' << tensor.stride[a];
  }
  return text.str();
}

// The weight gradient's two directions are timed apart, since the planner weighs both.
Figures time_candidates(const sc_conv_problem* problem, const sc_conv_options& options) {
  std::map<std::pair<sc_passes, conv::Direction>, std::vector<AnySweepPlan>> by_sweep;
  sc_conv_plan plan;
  for (const AnySweepPlan& sweep : list_sweeps(problem, options, plan)) {
    by_sweep[{passes_of(sweep), sweep->request.sweep.direction}].push_back(sweep);
  }
  Figures timings;
  for (const auto& [kind, candidates] : by_sweep) {
    const std::vector<AnySweepPlan> sweeps = shortlisted(candidates, kShortlist);
    const std::vector<double> seconds = time_sweeps(plan, sweeps, kSecondsPerSweep);
    for (std::size_t i = 0; i < sweeps.size(); ++i) timings[describe(sweeps[i])] = seconds[i];
  }
  return timings;
}

// Leaves `plan` as it is, and returns false, unless the timings have a sweep for each pass.
bool plan_by(Figures& timings, const sc_conv_problem* problem, const sc_conv_options& options,
             sc_conv_plan& plan) {
  const auto look_up = [](void* state, const AnySweepPlan& sweep) {
    const Figures& known = *static_cast<const Figures*>(state);
    const auto found = known.find(describe(sweep));
    return found != known.end() ? found->second : std::numeric_limits<double>::infinity();
  };
  sc_conv_plan tuned;
  if (conv::make_plan(problem, &options, {look_up, &timings}, tuned, nullptr) != SC_OK)
    return false;
  plan = tuned;
  return true;
}

}  // namespace

sc_status tune(const sc_conv_problem* problem, const sc_conv_options& options, sc_conv_plan& plan,
               sc_error* error) {
  if (plan.problem.batch == 0) return SC_OK;
  try {
    const TuningCache cache(subject_of(plan, options));
    if (std::optional<Figures> cached = cache.load()) {
      if (plan_by(*cached, problem, options, plan)) return SC_OK;
      cache.warn("names schedules that this version lacks, so it is ignored");
    }
    Figures timings = time_candidates(problem, options);
    if (plan_by(timings, problem, options, plan) && !cache.path().empty() &&
        !cache.store(timings)) {
      cache.warn("cannot be written, so this problem will be tuned again");
    }
    return SC_OK;
  } catch (const std::bad_alloc&) {
    return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for the tensors that tuning times";
  }
}

}  // namespace specconv::host

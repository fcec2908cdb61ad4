#include "ops/primitives/convolver.hpp"

#include <utility>

#include "conv/passes.hpp"
#include "conv/pieces.hpp"
#include "graph/frame.hpp"
#include "ops/primitives/weight_store.hpp"

namespace specconv::graph {
namespace {

// For one pass. A gradient with two has a second of these, for the weights' sweep.
struct State {
  conv::PlanBasis basis;
  PreparedWeights* stored;  // or null
  conv::AnySweepPlan sweep;
};

const State& state_of(const void* memory) { return *static_cast<const State*>(memory); }

bool has_two_passes(const conv::PlanBasis& plan) {
  return (plan.passes & SC_PASS_WEIGHT_GRAD) != 0 && plan.passes != SC_PASS_WEIGHT_GRAD;
}

conv::PlanView plan_of(const void* memory) {
  const auto* const states = static_cast<const State*>(memory);
  const conv::SweepPlan& first = *states->sweep;
  return {states->basis, first, first, has_two_passes(states->basis) ? *states[1].sweep : first};
}

void keep(const sc_conv_plan& plan, PreparedWeights* stored, void* memory) {
  const conv::PlanBasis& basis = plan;
  auto* const first = new (memory) State{basis, stored,
                                         plan.has_sweep(SC_PASS_FORWARD)      ? plan.forward
                                         : plan.has_sweep(SC_PASS_INPUT_GRAD) ? plan.input_grad
                                                                              : plan.weight_grad};
  if (has_two_passes(plan)) new (first + 1) State{basis, nullptr, plan.weight_grad};
}

// Constant weights are prepared once for all plans, and steady ones once for many runs.
sc_status plan(const ConvJob& job, const Target& target, void* memory, Needs& needs,
               sc_error* error) {
  sc_conv_plan made;
  PreparedWeights* stored = nullptr;
  const Place& home = job.weights.place.owner->place;
  const bool is_computed = home.is_in_arena() && !target.training;
  if ((home.constant != nullptr || is_computed) && target.store != nullptr && !job.is_gradient) {
    const void* const constant = is_computed ? nullptr : Frame{target}.address(job.weights);
    SPECCONV_TRY(target.store->plan(job, constant, made, stored, error));
  } else {
    const bool prepares = home.is_steady && target.prepares_steady_inputs &&
                          job.options.passes != SC_PASS_WEIGHT_GRAD;
    sc_conv_options options = job.options;
    if (prepares) options.flags |= SC_CONV_PREPARED;
    SPECCONV_TRY(conv::make_plan(&job.problem, &options, {.needs_refit = job.needs_refit}, made,
                                 error, &job.types));
    if (prepares) needs.prepared_bytes = static_cast<Index>(conv::prepared_bytes(made));
  }
  needs.capped_bytes = static_cast<std::int64_t>(made.workspace_bytes);
  keep(made, stored, memory);
  static_cast<State*>(memory)->sweep->request.cached = job.cached;
  return SC_OK;
}

// Roughly, on one core. A network's weights come from further away than its activations.
double cycles_of(const sc_conv_problem& problem) {
  constexpr double kMultiplyAddsInCycle = 32, kActivationsInCycle = 4, kWeightsInCycle = 1.5;
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const std::int64_t *image = problem.input_shape, *filter = problem.weight_shape;
  double positions = real(image[0]), inputs = positions * real(image[1]);
  double weights = real(filter[0]) * real(filter[1]);
  for (int a = 0; a < problem.rank; ++a) {
    const double padded =
        real(image[2 + a]) + real(problem.padding_before[a]) + real(problem.padding_after[a]);
    const double reach = real(filter[2 + a] - 1) * real(problem.dilation[a]) + 1;
    positions *= (padded - reach) / real(problem.stride[a]) + 1;
    inputs *= real(image[2 + a]);
    weights *= real(filter[2 + a]);
  }
  return positions * weights / kMultiplyAddsInCycle + weights / kWeightsInCycle +
         (inputs + positions * real(filter[0])) / kActivationsInCycle;
}

// A few microseconds of work gain nothing from a second core: the barrier and the results that
// cross between the caches take as long as is saved.
int workers_for(const sc_conv_problem& problem, const Target& target, const sc_machine& machine) {
  constexpr double kLeastCycles = 25e3;
  const double cycles = cycles_of(problem);
  if (cycles < kLeastCycles && !target.training) return 1;
  return workers_worth(cycles, conv::prices_of(machine).cycles[conv::kBarrier], machine.threads);
}

sc_status plan_for_enough_threads(const ConvJob& job, const Target& target, void* memory,
                                  Needs& needs, sc_error* error) {
  sc_machine machine = *job.options.machine;
  machine.threads = workers_for(job.problem, target, machine);
  ConvJob own = job;
  own.options.machine = &machine;
  return plan(own, target, memory, needs, error);
}

void prepare(const void* memory, const void* weights, void* prepared, const sc_context& context) {
  PreparedWeights* const stored = state_of(memory).stored;
  if (stored != nullptr && !std::exchange(stored->is_ready, true)) prepared = stored->memory;
  if (prepared != nullptr) conv::prepare(plan_of(memory), weights, prepared, context);
}

void run(const void* memory, sc_conv_tensors& tensors, const sc_context& context) {
  const State& state = state_of(memory);
  if (state.stored != nullptr) tensors.prepared = state.stored->memory;
  conv::run_passes(plan_of(memory), state.basis.passes, tensors, context);
}

void run_piece(const void* memory, const sc_conv_problem& piece, sc_conv_tensors& tensors,
               const sc_context& context) {
  const auto* const planned = static_cast<const State*>(memory);
  State states[2] = {*planned, planned[has_two_passes(planned->basis) ? 1 : 0]};
  conv::Problem& problem = states->basis.problem;
  if (conv::resize_to(piece, problem)) {
    conv::refit(problem, *states[0].sweep);
    if (has_two_passes(planned->basis)) conv::refit(problem, *states[1].sweep);
  }
  run(states, tensors, context);
}

Method method(const void* memory, sc_passes passes) {
  const auto& [basis, stored, sweep] = state_of(memory);
  const bool is_of_data = basis.has_sweep(passes & (SC_PASS_FORWARD | SC_PASS_INPUT_GRAD));
  if (!is_of_data && !basis.has_sweep(passes & SC_PASS_WEIGHT_GRAD)) return {};
  const conv::SweepPlan& chosen = is_of_data ? *sweep : plan_of(memory).weight_grad;
  return {chosen.solver->algorithm, chosen.int16() != nullptr,
          stored != nullptr ? stored->bytes : 0};
}

}  // namespace

constinit const Convolver kWholeConvolver = {
    sizeof(State), plan_for_enough_threads, prepare, run, method, run_piece};

}  // namespace specconv::graph

#include "conv/reduced/forms.hpp"

#include <initializer_list>

#include "base/failure.hpp"
#include "conv/guards/rounds.hpp"

namespace specconv::conv::reduced {
namespace {

// A fallback may use twice the workspace of the solver that it stands in for, and this much more.
constexpr Index kFallbackExtraBytes = 256 << 10;

// A copy's strides are positive.
Index span_bytes(const TensorLayout& copy) {
  Index span = 1;
  for (int a = 0; a < kTensorAxes; ++a) span = greater(span, copy.size[a] * copy.stride[a]);
  return round_up(span * copy.element_bytes(), kCacheLineBytes);
}

// A copy with no gaps. The first axis is the slowest, and the others keep their order in memory.
TensorLayout dense_like(const TensorLayout& given, sc_dtype type) {
  const auto place = [&](int a) {
    const Index stride = given.stride[a];
    return a == 0 || stride == 0 ? PTRDIFF_MAX : greater(stride, -stride);
  };
  TensorLayout dense = given;
  dense.type = type;
  for (int a = 0; a < kTensorAxes; ++a) {
    dense.stride[a] = given.size[a] > 1 ? 1 : 0;
    for (int b = 0; b < kTensorAxes; ++b) {
      if (place(b) < place(a) || (place(b) == place(a) && b > a)) dense.stride[a] *= given.size[b];
    }
  }
  return dense;
}

TensorLayout channels_last(TensorLayout layout, sc_dtype type, Index channel_multiple = 1) {
  layout.type = type;
  Index stride = round_up(layout.size[1], channel_multiple);
  layout.stride[1] = 1;
  for (const int a : {4, 3, 2, 0}) {
    layout.stride[a] = stride;
    stride *= layout.size[a];
  }
  return layout;
}

// The form in which a tensor keeps its type if `narrow` has kernels for it, and is otherwise copied
// to float32. The cotangent takes the type of the destination, if there is one.
Request in_usable_types(const Problem& problem, Request form, const NarrowTables& narrow) {
  static_cast<Operands&>(form) = operands_of(problem, form.sweep.direction);
  form.narrow = narrow;
  const auto usable = [&](sc_dtype type) { return narrow.of[type] ? type : sc_dtype{SC_FLOAT32}; };
  const auto copies = [](TensorLayout& tensor, sc_dtype type) {
    if (tensor.type == type) return false;
    tensor = dense_like(tensor, type);
    return true;
  };
  const sc_dtype shared = usable(form.destination_or_cotangent().type);
  copies(form.weight, SC_FLOAT32);
  form.copies = {copies(form.source, usable(form.source.type)),
                 form.wants_destination && copies(form.destination, shared),
                 form.wants_gradient && copies(form.cotangent, shared), false};
  return form;
}

Request widened(const Problem& problem, const Request& request) {
  return in_usable_types(problem, request, {});
}

// The form that a product in place needs to multiply in `type`: channels last, and a source of that
// type whose channels fill whole lanes. A product over groups needs a cotangent of that type too.
Request packed_for(sc_dtype type, Request form) {
  const Index packing = form.packing(type);
  if (form.source.type != type || form.source.stride[1] != 1 ||
      form.source.size[1] % packing != 0) {
    form.copies.source = true;
    form.source = channels_last(form.source, type, packing);
  }
  if (form.wants_destination && form.destination.stride[1] != 1) {
    form.copies.destination = true;
    form.destination = channels_last(form.destination, form.destination.type);
  }
  const bool has_other_type = form.cotangent.type != type && form.sweep.groups > 1;
  if (!form.wants_destination && (form.cotangent.stride[1] != 1 || has_other_type)) {
    form.copies.cotangent = true;
    form.cotangent = channels_last(form.cotangent, type);
  }
  return form;
}

// The request that a solver sees, when the batch is taken `samples` at a time.
Request for_samples(const Problem& problem, Request form, Index samples) {
  form.sweep.batch = samples;
  for (TensorLayout* layout : {&form.source, &form.destination, &form.cotangent})
    layout->size[0] = samples;
  form.copies.gradient =
      form.wants_gradient && (form.weight_grad.is_narrow() || samples != problem.batch);
  if (form.copies.gradient) form.weight_grad = dense_like(form.weight_grad, SC_FLOAT32);
  return form;
}

// The most samples that divide the batch, and whose copies fit in `bytes`.
Index samples_within(const Problem& problem, const Request& form, Index bytes) {
  const Memory of_one(problem, for_samples(problem, form, 1));
  const Index each = of_one.solver - of_one.source;
  Index samples = each > 0 ? clamped<Index>(bytes / each, 1, problem.batch) : problem.batch;
  while (problem.batch % samples != 0) --samples;
  return samples;
}

// What a fallback needs besides its solver's workspace: the copies of one sample, and the guards'.
Index fallback_copy_bytes(const Problem& problem, const Request& request) {
  return Memory(problem, for_samples(problem, widened(problem, request), 1)).solver +
         most_guard_workspace_bytes(request);
}

bool may_need_fallback(const SweepPlan& plan) {
  return plan.has_narrow_types() && !plan.solver->works_in_place && !plan.request.is_oblivious;
}

// Keeps the best plan of several forms, each with the cost of its copies.
class FormSearch {
 public:
  FormSearch(const Problem& problem, const Constraints& constraints, AnySweepPlan& best,
             sc_error* error)
      : problem_(problem), constraints_(constraints), best_(best), error_(error) {}

  sc_status status() const { return has_best_ ? sc_status{SC_OK} : refusal_; }

  // Returns whether any solver that `admits` has a plan.
  bool try_form(const Request& form, bool (*admits)(const Solver&), Index most_solver_bytes) {
    // Copies should stay in the cache. But large weights are packed again for each run of samples,
    // so then the runs are longer.
    const auto cached_bytes = static_cast<Index>(form.machine.l3_bytes / 2);
    const Index run_bytes = greater(cached_bytes, 16 * form.weight.elements());
    const Index samples =
        samples_within(problem_, form, lesser(run_bytes, constraints_.cap_bytes / 2));
    const Request request = for_samples(problem_, form, samples);
    const Memory memory(problem_, request);
    Constraints own = constraints_;
    own.admits = admits;
    own.cap_bytes = lesser(own.cap_bytes - memory.solver, most_solver_bytes);
    own.overhead = {real(problem_.batch / samples), copying_cycles(request, memory)};
    AnySweepPlan plan;
    refusal_ = conv::plan_sweep(request, own, plan, has_best_ ? nullptr : error_);
    if (refusal_ != SC_OK || !can_be_redone(*plan)) return false;
    if (!has_best_ || plan->score < best_->score) best_ = plan;
    return has_best_ = true;
  }

 private:
  double copying_cycles(const Request& request, const Memory& memory) const {
    const Index of_run = memory.solver - memory.source - (memory.cotangent - memory.residual);
    const double runs = real(problem_.batch / request.sweep.batch);
    const double lines = (runs * real(of_run + memory.source - memory.gradient) +
                          real(request.has_prepared_weights ? 0 : memory.gradient)) /
                         kCacheLineBytes / request.machine.threads;
    WorkCounts counts;
    counts.add(kTensorLine, 1.5 * lines);
    counts.add_barriers(of_run > 0 ? 2 * runs : 0, request.machine.threads);
    return counts.cycles(prices_of(request.machine));
  }

  bool can_be_redone(const SweepPlan& plan) const {
    const auto fits = [&](Redo what) {
      AnySweepPlan fallback;
      return plan_fallback(problem_, plan, what, SC_ALGORITHM_DIRECT, fallback);
    };
    return !may_need_fallback(plan) ||
           ((!plan.request.wants_destination || fits(Redo::kOneSample)) &&
            (!plan.request.wants_gradient || fits(Redo::kGradient)));
  }

  const Problem& problem_;
  const Constraints& constraints_;
  AnySweepPlan& best_;
  sc_error* error_;
  bool has_best_ = false;
  sc_status refusal_ = SC_UNSUPPORTED;
};

}  // namespace

Memory::Memory(const Problem& problem, const Request& request) {
  Index end = 0;
  const auto take = [&](bool is_needed, const TensorLayout& copy) {
    const Index start = end;
    if (is_needed) end += span_bytes(copy);
    return start;
  };
  const bool widens_weights = request.wants_destination && problem.weight.is_narrow();
  const TensorLayout channels = vector_of(request.destination.size[1]);
  weight = take(widens_weights, request.weight);
  bias = take(widens_weights, channels);
  scale = take(widens_weights, channels);
  gradient = take(request.copies.gradient, request.weight_grad);
  partial_gradient =
      take(request.wants_gradient && request.sweep.batch != problem.batch, request.weight_grad);
  source = take(request.copies.source, request.source);
  destination = take(request.copies.destination, request.destination);
  residual = take(request.copies.destination, request.destination);
  cotangent = take(request.copies.cotangent, request.cotangent);
  solver = end;
}

sc_status plan_sweep(const Problem& problem, const Request& request, const Constraints& constraints,
                     AnySweepPlan& best, sc_error* error) {
  FormSearch search(problem, constraints, best, error);
  const Index cap = constraints.cap_bytes;
  const Request as_given = in_usable_types(problem, request, request.narrow);
  if (request.narrow.types() == 0) {
    search.try_form(as_given, nullptr, cap);
    return search.status();
  }
  const auto is_in_place = [](const Solver& solver) { return solver.works_in_place; };
  search.try_form(as_given, is_in_place, cap);
  for (sc_dtype type = 0; type < kTypeCount; ++type) {
    if (request.narrow.of[type] == nullptr) continue;
    const Request packed = packed_for(type, as_given);
    if (packed.copies.source || packed.copies.destination || packed.copies.cotangent)
      search.try_form(packed, is_in_place, cap);
  }
  // Other solvers leave room for a fallback. And the gaps that a stride leaves in their destination
  // can only be filled in float32.
  const auto has_narrow_tiles = [](const Solver& solver) {
    return !solver.works_in_place && solver.types.reads != kReals;
  };
  const bool has_gaps =
      request.wants_destination && !request.sweep.is_forward() && request.sweep.skips_inputs;
  const Index spare = cap - fallback_copy_bytes(problem, request) - kFallbackExtraBytes;
  const bool has_tiles = !has_gaps && search.try_form(as_given, has_narrow_tiles,
                                                      request.is_oblivious ? cap : spare / 2);
  const auto needs_copies = [](const Solver& solver) { return solver.types.reads == kReals; };
  search.try_form(widened(problem, request), has_tiles ? +needs_copies : nullptr, cap);
  return search.status();
}

Index workspace_bytes(const Problem& problem, const SweepPlan& plan) {
  const Index own =
      Memory(problem, plan.request).solver + guard_workspace_bytes(plan) + plan.workspace_bytes;
  if (!may_need_fallback(plan)) return own;
  return greater(own, fallback_copy_bytes(problem, plan.request) + kFallbackExtraBytes +
                          2 * plan.workspace_bytes);
}

bool plan_fallback(const Problem& problem, const SweepPlan& plan, Redo what, sc_algorithm algorithm,
                   AnySweepPlan& fallback) {
  Request request = plan.request;
  request.wants_gradient = what == Redo::kGradient;
  request.wants_destination = !request.wants_gradient;
  request.has_prepared_weights = false;
  request.int16 = nullptr;
  request.machine.prices = nullptr;
  const Request form = widened(problem, request);
  const Index bytes = workspace_bytes(problem, plan) - most_guard_workspace_bytes(request);
  const auto fits = [&](Index samples) {
    const Request run = for_samples(problem, form, samples);
    return conv::plan_sweep(run, {algorithm, bytes - Memory(problem, run).solver, {}}, fallback,
                            nullptr) == SC_OK;
  };
  const Index samples = samples_within(problem, form, bytes / 2);
  return (what != Redo::kOneSample && samples > 1 && fits(samples)) || fits(1);
}

}  // namespace specconv::conv::reduced

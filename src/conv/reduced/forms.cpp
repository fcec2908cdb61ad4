#include "conv/reduced/forms.hpp"

#include <initializer_list>

#include "base/failure.hpp"
#include "conv/guards/rounds.hpp"

namespace specconv::conv::reduced {
namespace {

// A careful plan has twice the rough solver's workspace, and this much more.
constexpr Index kCarefulRoom = 256 << 10;

Index elements_of(const TensorLayout& layout) {
  Index count = 1;
  for (const Index size : layout.size) count *= size;
  return count;
}

// Of a copy, whose strides are positive.
Index span_bytes(const Typed& copy) {
  Index span = 1;
  for (int a = 0; a < kTensorAxes; ++a)
    span = greater(span, copy.layout.size[a] * copy.layout.stride[a]);
  return round_up(span * bytes_of(copy.type), kCacheLineBytes);
}

// The first axis is the slowest, and the others keep their order in memory.
TensorLayout dense_like(const TensorLayout& given) {
  const auto place = [&](int a) {
    const Index stride = given.stride[a];
    return a == 0 || stride == 0 ? PTRDIFF_MAX : greater(stride, -stride);
  };
  TensorLayout dense = given;
  for (int a = 0; a < kTensorAxes; ++a) {
    dense.stride[a] = given.size[a] > 1 ? 1 : 0;
    for (int b = 0; b < kTensorAxes; ++b) {
      if (place(b) < place(a) || (place(b) == place(a) && b > a)) dense.stride[a] *= given.size[b];
    }
  }
  return dense;
}

TensorLayout channels_last(TensorLayout layout, Index channel_multiple) {
  Index stride = round_up(layout.size[1], channel_multiple);
  layout.stride[1] = 1;
  for (const int a : {4, 3, 2, 0}) {
    layout.stride[a] = stride;
    stride *= layout.size[a];
  }
  return layout;
}

// The most samples that divide the batch, and whose copies fit.
Index samples_within(const Problem& problem, const Memory& of_one, Index bytes) {
  const Index each = of_one.solver - of_one.source;
  Index samples = each > 0 ? clamped<Index>(bytes / each, 1, problem.batch) : problem.batch;
  while (problem.batch % samples != 0) --samples;
  return samples;
}

class Forms {
 public:
  Forms(const Problem& problem, const Request& request)
      : problem_(problem), given_(problem, request.sweep.direction), plain_(request) {
    if (given_.weight.type != SC_FLOAT32) plain_.weight = dense_like(plain_.weight);
    plain_.has_narrow_source = plain_.has_narrow_far_side = false;
    plain_.source = given_.source.layout;
    plain_.destination = given_.destination.layout;
    plain_.cotangent = given_.cotangent.layout;
    plain_.copies = {};
  }

  Request wide() const {
    Request request = plain_;
    request.narrow = nullptr;
    request.copies = {given_.source.type != SC_FLOAT32,
                      request.wants_destination && given_.destination.type != SC_FLOAT32,
                      request.wants_gradient && given_.cotangent.type != SC_FLOAT32, false};
    if (request.copies.source) request.source = dense_like(request.source);
    if (request.copies.destination) request.destination = dense_like(request.destination);
    if (request.copies.cotangent) request.cotangent = dense_like(request.cotangent);
    return request;
  }

  Request as_given() const {
    Request request = plain_;
    request.has_narrow_source = given_.source.type == SC_BFLOAT16;
    request.has_narrow_far_side = far_side().type == SC_BFLOAT16;
    request.copies.cotangent = request.wants_gradient && given_.cotangent.type != far_side().type;
    if (request.copies.cotangent) request.cotangent = dense_like(request.cotangent);
    return request;
  }

  // As products of pairs want them.
  Request repacked() const {
    Request request = as_given();
    const TensorLayout& source = request.source;
    if (!request.has_narrow_source || source.stride[1] != 1 || source.size[1] % 2 != 0) {
      request.copies.source = request.has_narrow_source = true;
      request.source = channels_last(source, 2);
    }
    if (request.wants_destination && request.destination.stride[1] != 1) {
      request.copies.destination = true;
      request.destination = channels_last(request.destination, 1);
    }
    const bool is_too_wide = !request.has_narrow_far_side && request.sweep.groups > 1;
    if (!request.wants_destination && (request.cotangent.stride[1] != 1 || is_too_wide)) {
      request.copies.cotangent = request.has_narrow_far_side = true;
      request.cotangent = channels_last(request.cotangent, 1);
    }
    return request;
  }

  Request for_samples(Request request, Index samples) const {
    request.sweep.batch = samples;
    for (TensorLayout* layout : {&request.source, &request.destination, &request.cotangent})
      layout->size[0] = samples;
    request.copies.gradient =
        request.wants_gradient && (given_.weight.type != SC_FLOAT32 || samples != problem_.batch);
    request.weight_grad = given_.weight_grad.layout;
    if (request.copies.gradient) request.weight_grad = dense_like(request.weight_grad);
    request.storage_bytes = request.has_narrow_source ? 2 : 4;
    return request;
  }

  Memory of_one_sample(const Request& request) const { return {problem_, for_samples(request, 1)}; }

 private:
  const Typed& far_side() const {
    return plain_.wants_destination ? given_.destination : given_.cotangent;
  }

  const Problem& problem_;
  Operands given_;
  Request plain_;
};

// The copies of a careful plan, for either result.
Index careful_copy_bytes(const Problem& problem, const Request& request) {
  const Forms forms(problem, request);
  return forms.of_one_sample(forms.wide()).solver + most_guard_workspace_bytes(request);
}

bool may_need_care(const SweepPlan& plan) {
  return plan.is_rough() && !plan.solver->works_in_place && !plan.request.is_oblivious;
}

class Contest {
 public:
  Contest(const Problem& problem, const Forms& forms, const Constraints& constraints,
          AnySweepPlan& best, sc_error* error)
      : problem_(problem), forms_(forms), constraints_(constraints), best_(best), error_(error) {}

  sc_status status() const { return has_best_ ? sc_status{SC_OK} : refusal_; }

  // Returns whether any solver that `admits` has a plan.
  bool enter(const Request& form, bool (*admits)(const Solver&), Index most_solver_bytes) {
    // Runs of samples stay in the cache, unless making the weights ready for each costs more.
    const auto cached_bytes = static_cast<Index>(form.machine.l3_bytes / 2);
    const Index run_bytes = greater(cached_bytes, 16 * elements_of(form.weight));
    const Index samples = samples_within(problem_, forms_.of_one_sample(form),
                                         lesser(run_bytes, constraints_.cap_bytes / 2));
    const Request request = forms_.for_samples(form, samples);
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
    counts.add(kBarrier, of_run > 0 ? 2 * runs : 0);
    return counts.cycles(prices_of(request.machine));
  }

  bool can_be_redone(const SweepPlan& plan) const {
    const auto fits = [&](Redo what) {
      AnySweepPlan careful;
      return plan_careful(problem_, plan, what, SC_ALGORITHM_DIRECT, careful);
    };
    return !may_need_care(plan) || ((!plan.request.wants_destination || fits(Redo::kOneSample)) &&
                                    (!plan.request.wants_gradient || fits(Redo::kGradient)));
  }

  const Problem& problem_;
  const Forms& forms_;
  const Constraints& constraints_;
  AnySweepPlan& best_;
  sc_error* error_;
  bool has_best_ = false;
  sc_status refusal_ = SC_UNSUPPORTED;
};

}  // namespace

Operands::Operands(const Problem& problem, Direction direction)
    : weight{problem.types.weights, problem.weight},
      weight_grad{problem.types.weights, problem.weight_grad} {
  const bool is_forward = direction == Direction::kForward;
  const Typed input{problem.types.input, problem.input};
  const Typed output_grad{problem.types.output_grad, problem.output_grad};
  source = is_forward ? input : output_grad;
  cotangent = is_forward ? output_grad : input;
  destination = is_forward ? Typed{problem.types.output, problem.output}
                           : Typed{problem.types.input_grad, problem.input_grad};
}

Operands::Operands(const Request& request)
    : weight{SC_FLOAT32, request.weight}, weight_grad{SC_FLOAT32, request.weight_grad} {
  const auto type = [](bool is_narrow) {
    return static_cast<sc_dtype>(is_narrow ? SC_BFLOAT16 : SC_FLOAT32);
  };
  source = {type(request.has_narrow_source), request.source};
  destination = {type(request.has_narrow_far_side), request.destination};
  cotangent = {type(request.has_narrow_far_side), request.cotangent};
}

Memory::Memory(const Problem& problem, const Request& request) {
  const Operands seen(request);
  Index end = 0;
  const auto take = [&](bool is_needed, const Typed& copy) {
    const Index start = end;
    if (is_needed) end += span_bytes(copy);
    return start;
  };
  const bool widens_weights = request.wants_destination && problem.types.weights != SC_FLOAT32;
  const Typed channels{SC_FLOAT32, vector_of(request.destination.size[1])};
  weight = take(widens_weights, seen.weight);
  bias = take(widens_weights, channels);
  scale = take(widens_weights, channels);
  gradient = take(request.copies.gradient, seen.weight_grad);
  partial_gradient =
      take(request.wants_gradient && request.sweep.batch != problem.batch, seen.weight_grad);
  source = take(request.copies.source, seen.source);
  destination = take(request.copies.destination, seen.destination);
  residual = take(request.copies.destination, seen.destination);
  cotangent = take(request.copies.cotangent, seen.cotangent);
  solver = end;
}

sc_status plan_sweep(const Problem& problem, const Request& request, const Constraints& constraints,
                     AnySweepPlan& best, sc_error* error) {
  const Forms forms(problem, request);
  Contest contest(problem, forms, constraints, best, error);
  const Index cap = constraints.cap_bytes;
  if (request.narrow == nullptr) {
    contest.enter(forms.wide(), nullptr, cap);
    return contest.status();
  }
  const auto is_in_place = [](const Solver& s) { return s.takes_narrow && s.works_in_place; };
  contest.enter(forms.as_given(), is_in_place, cap);
  if (const Request form = forms.repacked();
      form.copies.source || form.copies.destination || form.copies.cotangent) {
    contest.enter(form, is_in_place, cap);
  }
  // Gaps are filled, and the epilogue then applied, in float32.
  const bool has_gaps =
      request.wants_destination && !request.sweep.is_forward() && request.sweep.skips_inputs;
  const Index room =
      request.is_oblivious ? cap : (cap - careful_copy_bytes(problem, request) - kCarefulRoom) / 2;
  const bool has_tiles =
      !has_gaps && contest.enter(
                       forms.as_given(),
                       [](const Solver& s) { return s.takes_narrow && !s.works_in_place; }, room);
  const auto is_left = [](const Solver& s) { return !s.takes_narrow; };
  contest.enter(forms.wide(), has_tiles ? +is_left : nullptr, cap);
  return contest.status();
}

Index workspace_bytes(const Problem& problem, const SweepPlan& plan) {
  const Index own =
      Memory(problem, plan.request).solver + guard_workspace_bytes(plan) + plan.workspace_bytes;
  if (!may_need_care(plan)) return own;
  return greater(
      own, careful_copy_bytes(problem, plan.request) + kCarefulRoom + 2 * plan.workspace_bytes);
}

bool plan_careful(const Problem& problem, const SweepPlan& rough, Redo what, sc_algorithm algorithm,
                  AnySweepPlan& careful) {
  Request request = rough.request;
  request.wants_gradient = what == Redo::kGradient;
  request.wants_destination = !request.wants_gradient;
  request.has_prepared_weights = false;
  request.machine.prices = nullptr;
  const Forms forms(problem, request);
  const Index bytes = workspace_bytes(problem, rough) - most_guard_workspace_bytes(request);
  const auto fits = [&](Index samples) {
    const Request run = forms.for_samples(forms.wide(), samples);
    return conv::plan_sweep(run, {algorithm, bytes - Memory(problem, run).solver, {}}, careful,
                            nullptr) == SC_OK;
  };
  const Index samples = samples_within(problem, forms.of_one_sample(forms.wide()), bytes / 2);
  return (what != Redo::kOneSample && samples > 1 && fits(samples)) || fits(1);
}

}  // namespace specconv::conv::reduced

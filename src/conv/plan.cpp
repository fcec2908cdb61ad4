#include "conv/plan.hpp"

#include <cstdint>
#include <initializer_list>

#include "base/checks.hpp"
#include "base/machine.hpp"
#include "base/sized_struct.hpp"
#include "conv/guards/rounds.hpp"
#include "conv/reduced/forms.hpp"

namespace specconv::conv {
namespace {

sc_status read_options(const sc_conv_options* given, sc_conv_options& options, sc_error* error) {
  options = SC_CONV_OPTIONS_INIT;
  if (given != nullptr) SPECCONV_TRY(read_sized(given, "options", options, error));
  if (options.passes == 0 || (options.passes & ~sc_passes{SC_PASS_ALL}) != 0) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "passes is " << options.passes << " but must be one or more SC_PASS_ constants";
  }
  SPECCONV_TRY(check_algorithm(options.algorithm, error));
  if ((options.flags & SC_CONV_TUNE) != 0) {
    return Failure(error, SC_UNSUPPORTED)
           << "the core has no clock: tune with sc_conv_plan_create()";
  }
  constexpr std::uint32_t kKnownFlags = SC_CONV_PREPARED | SC_CONV_OBLIVIOUS | SC_CONV_ALLOW_TF32 |
                                        SC_CONV_TRANSPOSED | SC_CONV_ALLOW_BFLOAT16 |
                                        SC_CONV_ALLOW_INT16;
  if ((options.flags & SC_CONV_OBLIVIOUS) != 0 && (options.flags & SC_CONV_ALLOW_INT16) != 0) {
    return Failure(error, SC_UNSUPPORTED)
           << "int16 looks at values to choose its scales, which oblivious mode may not do";
  }
  return check_known((options.flags & ~kKnownFlags) == 0, "flags", options.flags, error);
}

// A stride of 0 is the commonest way for elements to overlap, and the only one cheap to rule out.
sc_status check_written(const char* name, const TensorLayout& tensor, sc_error* error) {
  for (int a = 0; a < kTensorAxes; ++a) {
    if (tensor.size[a] > 1 && tensor.stride[a] == 0) {
      return Failure(error, SC_INVALID_ARGUMENT)
             << name << " is written, so it cannot have a stride of 0";
    }
  }
  return SC_OK;
}

class PlanMaker {
 public:
  PlanMaker(const sc_conv_options& options, Judge judge, sc_conv_plan& plan, sc_error* error)
      : plan_(plan), error_(error), flags_(options.flags) {
    constraints_ = {options.algorithm, usable_bytes(options.workspace_cap_bytes), judge};
    const sc_dtype dtype = plan.problem.dtype;
    if (dtype == SC_BFLOAT16 || (dtype == SC_FLOAT32 && (flags_ & SC_CONV_ALLOW_BFLOAT16) != 0))
      plan.narrow.of[SC_BFLOAT16] = kernels::narrow_kernels_for(plan.machine);
  }

  sc_status run() {
    if (plan_.has_sweep(SC_PASS_FORWARD)) {
      SPECCONV_TRY(choose(Direction::kForward, SC_PASS_FORWARD, plan_.forward));
    }
    if (plan_.has_sweep(SC_PASS_INPUT_GRAD)) {
      SPECCONV_TRY(choose(Direction::kBackward, SC_PASS_INPUT_GRAD, plan_.input_grad));
    }
    if (plan_.has_sweep(SC_PASS_WEIGHT_GRAD)) SPECCONV_TRY(choose_weight_grad());
    for (const AnySweepPlan* sweep : {&plan_.forward, &plan_.input_grad, &plan_.weight_grad}) {
      if ((*sweep)->solver == nullptr) continue;
      plan_.workspace_bytes =
          greater<std::size_t>(plan_.workspace_bytes, workspace_bytes_of(plan_, **sweep));
    }
    return SC_OK;
  }

 private:
  // The weight gradient can come from a sweep in either direction, or share the input gradient's.
  sc_status choose_weight_grad() {
    SPECCONV_TRY(choose(Direction::kForward, SC_PASS_WEIGHT_GRAD, plan_.weight_grad));
    AnySweepPlan other;
    if (choose(Direction::kBackward, SC_PASS_WEIGHT_GRAD, other) == SC_OK &&
        other->score < plan_.weight_grad->score) {
      plan_.weight_grad = other;
    }
    if (plan_.has_sweep(SC_PASS_INPUT_GRAD) &&
        choose(Direction::kBackward, SC_PASS_INPUT_GRAD | SC_PASS_WEIGHT_GRAD, other) == SC_OK &&
        other->score < plan_.input_grad->score + plan_.weight_grad->score) {
      plan_.input_grad = plan_.weight_grad = other;
      plan_.shares_gradients = true;
    }
    return SC_OK;
  }

  sc_status choose(Direction direction, sc_passes passes, AnySweepPlan& best) const {
    const Problem& problem = plan_.problem;
    Request request =
        make_request(kWholeToolkit, problem, plan_.machine, direction, passes, flags_);
    Constraints constraints = constraints_;
    constraints.cap_bytes = cap_after_guards(request, constraints.cap_bytes);
    request.narrow = plan_.narrow;
    if (may_round_to_int16()) request.int16 = kernels::int16_kernels_for(plan_.machine);
    if (plan_.is_reduced()) return reduced::plan_sweep(problem, request, constraints, best, error_);
    return plan_sweep(request, constraints, best, error_);
  }

  // Whoever accepts bfloat16 accepts a far smaller error.
  bool may_round_to_int16() const {
    const sc_dtype dtype = plan_.problem.dtype;
    if ((flags_ & SC_CONV_OBLIVIOUS) != 0) return false;
    return dtype == SC_BFLOAT16 || plan_.narrow.types() != 0 ||
           (dtype == SC_FLOAT32 && (flags_ & SC_CONV_ALLOW_INT16) != 0);
  }

  sc_conv_plan& plan_;
  sc_error* error_;
  std::uint32_t flags_;
  Constraints constraints_{};
};

}  // namespace

sc_status begin_plan(const sc_conv_problem* problem, const sc_conv_options* options,
                     sc_conv_options& chosen, sc_conv_plan& plan, sc_error* error) {
  plan = {};
  SPECCONV_TRY(read_problem(problem, plan.problem, error));
  SPECCONV_TRY(read_options(options, chosen, error));
  plan.passes = chosen.passes;
  plan.result_pass =
      (chosen.flags & SC_CONV_TRANSPOSED) != 0 ? SC_PASS_INPUT_GRAD : SC_PASS_FORWARD;
  plan.algorithm = chosen.algorithm;
  const auto check = [&](sc_passes pass, const char* name, const TensorLayout& result) {
    return plan.has_sweep(pass) ? check_written(name, result, error) : sc_status{SC_OK};
  };
  SPECCONV_TRY(check(SC_PASS_FORWARD, "output", plan.problem.output));
  SPECCONV_TRY(check(SC_PASS_INPUT_GRAD, "input_grad", plan.problem.input_grad));
  return check(SC_PASS_WEIGHT_GRAD, "weight_grad", plan.problem.weight_grad);
}

Index workspace_bytes_of(const sc_conv_plan& plan, const SweepPlan& sweep) {
  return kCacheLineBytes + (plan.is_reduced()
                                ? reduced::workspace_bytes(plan.problem, sweep)
                                : guard_workspace_bytes(sweep) + sweep.workspace_bytes);
}

sc_status make_plan(const sc_conv_problem* problem, const sc_conv_options* options, Judge judge,
                    sc_conv_plan& plan, sc_error* error, const TensorTypes* types) {
  sc_conv_options chosen;
  SPECCONV_TRY(begin_plan(problem, options, chosen, plan, error));
  if (types != nullptr) set_types(*types, plan.problem);
  SPECCONV_TRY(read_machine(chosen.machine, plan.machine, error));
  const sc_status status = PlanMaker(chosen, judge, plan, error).run();
  // A plan keeps no pointer to its arguments.
  plan.machine.prices = nullptr;
  for (AnySweepPlan* sweep : {&plan.forward, &plan.input_grad, &plan.weight_grad}) {
    (*sweep)->request.machine.prices = nullptr;
  }
  return status;
}

}  // namespace specconv::conv

#include "conv/passes.hpp"

#include "base/team.hpp"
#include "conv/channels.hpp"
#include "conv/guards/rounds.hpp"
#include "conv/reduced/conversion.hpp"
#include "conv/reduced/runs.hpp"
#include "conv/unreached.hpp"

namespace specconv::conv {
namespace {

// The prepared weights are those of the forward sweep, and then those of the input gradient's.
Index prepared_bytes_of(const PlanView& plan, sc_passes pass) {
  const SweepPlan& sweep = pass == SC_PASS_FORWARD ? plan.forward : plan.input_grad;
  return plan.basis.has_sweep(pass) ? guard_prepared_bytes(sweep) + sweep.prepared_bytes : 0;
}

template <class T>
class Passes {
 public:
  Passes(const PlanView& plan, const sc_conv_tensors& tensors, const sc_context& context)
      : sweeps_(plan), tensors_(tensors), context_(context) {}

  void run(sc_passes passes) const {
    if ((passes & SC_PASS_BIAS_GRAD) != 0) bias_grad();
    const bool input = (passes & SC_PASS_INPUT_GRAD) != 0;
    const bool weight = (passes & SC_PASS_WEIGHT_GRAD) != 0;
    if (problem_.batch > 0) {
      if ((passes & SC_PASS_FORWARD) != 0) forward();
      if (input) gradients(sweeps_.input_grad, true, weight && plan_.shares_gradients);
      if (weight && !(input && plan_.shares_gradients)) gradients(sweeps_.weight_grad, false, true);
    } else if (weight) {
      clear_weight_grad();
    }
    const sc_conv_epilogue* const epilogue = epilogue_of(passes);
    if (epilogue != nullptr && epilogue->moments != nullptr) take_moments(epilogue->moments);
  }

  void prepare(std::byte* prepared) const {
    const auto prepare_for = [&](const SweepPlan& sweep, Index offset) {
      if constexpr (kMayReduce) {
        if (plan_.is_reduced()) {
          return reduced::prepare_sweep(problem_, sweep, table_, tensors_.weight, context_,
                                        prepared + offset);
        }
      }
      prepare_sweep(sweep, table_, typed<T>(tensors_.weight), context_, prepared + offset);
    };
    if (plan_.has_sweep(SC_PASS_FORWARD)) prepare_for(sweeps_.forward, 0);
    if (plan_.has_sweep(SC_PASS_INPUT_GRAD))
      prepare_for(sweeps_.input_grad, prepared_bytes_of(sweeps_, SC_PASS_FORWARD));
  }

 private:
  static constexpr bool kMayReduce = std::is_same_v<T, float>;

  Team team() const { return Team(context_, plan_.machine.threads); }
  reduced::Converter converter() const { return {plan_.machine, context_}; }

  const std::byte* find_prepared(Index offset) const {
    if (tensors_.prepared == nullptr) return nullptr;
    return align_to_line(const_cast<void*>(tensors_.prepared)) + offset;
  }

  const sc_conv_epilogue* epilogue_of(sc_passes passes) const {
    return (passes & plan_.result_pass) != 0 ? tensors_.epilogue : nullptr;
  }

  void take_moments(double* moments) const {
    const bool is_forward = plan_.result_pass == SC_PASS_FORWARD;
    const TensorLayout& layout = is_forward ? problem_.output : problem_.input_grad;
    const void* const results = is_forward ? tensors_.output : tensors_.input_grad;
    sum_moments(table_, plan_.machine, layout, results, moments, team());
  }

  // `pass` is the one whose result is the sweep's destination, or 0 if it has none.
  void run_pass(const SweepPlan& plan, sc_passes pass, SweepTensors<T> tensors) const {
    kernels::Epilogue<T> epilogue;
    if (const sc_conv_epilogue* given = epilogue_of(pass)) {
      epilogue = kernels::read_epilogue<T>(*given, tensors.bias);
      tensors.bias = nullptr;
      tensors.epilogue = &epilogue;
    }
    if constexpr (kMayReduce) {
      if (plan_.is_reduced()) return reduced::run_sweep(problem_, plan, table_, tensors, context_);
    }
    with_unreached(plan, tensors, context_, [&] { run_sweep(plan, table_, tensors, context_); });
  }

  void forward() const {
    run_pass(sweeps_.forward, SC_PASS_FORWARD,
             {.source = tensors_.input,
              .weight = typed<T>(tensors_.weight),
              .bias = typed<T>(tensors_.bias),
              .prepared = find_prepared(0),
              .destination = tensors_.output});
  }

  void gradients(const SweepPlan& sweep_plan, bool of_input, bool of_weight) const {
    const bool is_forward = sweep_plan.request.sweep.is_forward();
    SweepTensors<T> tensors{};
    tensors.source = is_forward ? tensors_.input : tensors_.output_grad;
    if (of_input) {
      tensors.weight = typed<T>(tensors_.weight);
      tensors.bias = typed<T>(tensors_.input_grad_bias);
      tensors.prepared = find_prepared(prepared_bytes_of(sweeps_, SC_PASS_FORWARD));
      tensors.destination = tensors_.input_grad;
    }
    if (of_weight) {
      tensors.cotangent = is_forward ? tensors_.output_grad : tensors_.input;
      tensors.weight_grad = typed<T>(tensors_.weight_grad);
    }
    run_pass(sweep_plan, of_input ? SC_PASS_INPUT_GRAD : 0, tensors);
  }

  void bias_grad() const {
    sum_channels(table_, plan_.machine, problem_.output_grad, tensors_.output_grad,
                 tensors_.bias_grad, problem_.weight.type, team());
  }

  void clear_weight_grad() const {
    if (plan_.is_reduced()) return converter().clear({problem_.weight_grad, tensors_.weight_grad});
    fill<T>(problem_.weight_grad, typed<T>(tensors_.weight_grad), nullptr, team());
  }

  const PlanView& sweeps_;
  const PlanBasis& plan_ = sweeps_.basis;
  const Problem& problem_ = plan_.problem;
  const sc_conv_tensors& tensors_;
  const sc_context& context_;
  const kernels::Table<T> table_ = kernels::table_for<T>(plan_.machine.isa);
};

}  // namespace

void run_passes(const PlanView& plan, sc_passes passes, const sc_conv_tensors& tensors,
                const sc_context& context) {
  with_precision(plan.basis.problem.dtype,
                 [&]<class T>(T) { Passes<T>(plan, tensors, context).run(passes); });
}

std::size_t prepared_bytes(const PlanView& plan) {
  return prepared_bytes_of(plan, SC_PASS_FORWARD) + prepared_bytes_of(plan, SC_PASS_INPUT_GRAD) +
         kCacheLineBytes;
}

void prepare(const PlanView& plan, const void* weight, void* prepared, const sc_context& context) {
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.weight = weight;
  with_precision(plan.basis.problem.dtype, [&]<class T>(T) {
    Passes<T>(plan, tensors, context).prepare(align_to_line(prepared));
  });
}

}  // namespace specconv::conv

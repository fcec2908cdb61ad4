// The functions of specconv/conv.h: their argument checks.
#include <new>

#include "base/checks.hpp"
#include "base/machine.hpp"
#include "base/sized_struct.hpp"
#include "conv/passes.hpp"

using namespace specconv;

namespace {

sc_status check_passes(const sc_conv_plan* plan, sc_passes passes, sc_error* error) {
  SPECCONV_TRY(check_not_null(plan, "plan", error));
  if (passes != 0 && (passes & ~plan->passes) == 0) return SC_OK;
  return Failure(error, SC_INVALID_ARGUMENT)
         << "passes is " << passes << " but the plan was made for the passes " << plan->passes;
}

sc_status check_tensors(const sc_conv_plan& plan, sc_passes passes, const sc_conv_tensors& tensors,
                        sc_error* error) {
  constexpr sc_passes kGradients = SC_PASS_ALL & ~SC_PASS_FORWARD;
  const sc_passes with_data = plan.problem.batch > 0 ? passes : 0;
  const struct {
    const char* name;
    const void* pointer;
    sc_passes needed_by;
  } all[] = {
      {"input", tensors.input, with_data & (SC_PASS_FORWARD | SC_PASS_WEIGHT_GRAD)},
      {"weight", tensors.weight, passes & (SC_PASS_FORWARD | SC_PASS_INPUT_GRAD)},
      {"output", tensors.output, with_data & SC_PASS_FORWARD},
      {"output_grad", tensors.output_grad, with_data & kGradients},
      {"input_grad", tensors.input_grad, with_data & SC_PASS_INPUT_GRAD},
      {"weight_grad", tensors.weight_grad, passes & SC_PASS_WEIGHT_GRAD},
      {"bias_grad", tensors.bias_grad, passes & SC_PASS_BIAS_GRAD},
  };
  for (const auto& tensor : all) {
    if (tensor.needed_by != 0) SPECCONV_TRY(check_not_null(tensor.pointer, tensor.name, error));
  }
  return SC_OK;
}

sc_status read_epilogue(const sc_conv_plan& plan, const sc_conv_epilogue* given,
                        sc_conv_epilogue& epilogue, sc_error* error) {
  SPECCONV_TRY(read_sized(given, "epilogue", epilogue, error));
  if (plan.device != nullptr) return Failure(error, SC_UNSUPPORTED) << "a GPU has no epilogue";
  if ((plan.passes & plan.result_pass) == 0) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "an epilogue needs a plan for the forward pass, or for the input gradient with "
              "SC_CONV_TRANSPOSED";
  }
  const bool is_known =
      epilogue.activation >= 0 && epilogue.activation <= SC_ACTIVATION_SCALED_HARD_SWISH;
  SPECCONV_TRY(check_known(is_known, "activation", epilogue.activation, error));
  if (epilogue.activation == SC_ACTIVATION_CLIP && !(epilogue.low <= epilogue.high)) {
    return Failure(error, SC_INVALID_ARGUMENT) << "the epilogue's low must be at most its high";
  }
  return SC_OK;
}

sc_status check_bytes(const char* name, size_t given, size_t needed, sc_error* error) {
  if (given >= needed) return SC_OK;
  return Failure(error, SC_SHORT_BUFFER)
         << name << " has " << given << " bytes but needs " << needed;
}

}  // namespace

sc_status sc_conv_output_shape(const sc_conv_problem* problem, int64_t* shape, sc_error* error) {
  conv::Problem checked{};
  SPECCONV_TRY(conv::read_problem(problem, checked, error));
  SPECCONV_TRY(check_not_null(shape, "shape", error));
  for (int a = 0; a < 2 + checked.rank; ++a) {
    shape[a] = checked.output.size[a < 2 ? a : a + conv::kAxes - checked.rank];
  }
  return SC_OK;
}

size_t sc_conv_plan_bytes() { return sizeof(sc_conv_plan) + kCacheLineBytes; }

sc_status sc_conv_plan_init(const sc_conv_problem* problem, const sc_conv_options* options,
                            void* memory, size_t memory_bytes, sc_conv_plan** plan,
                            sc_error* error) {
  SPECCONV_TRY(check_not_null(plan, "plan", error));
  *plan = nullptr;
  SPECCONV_TRY(check_not_null(memory, "the plan's memory", error));
  SPECCONV_TRY(check_bytes("the plan's memory", memory_bytes, sc_conv_plan_bytes(), error));
  auto* made = new (align_to_line(memory)) sc_conv_plan;
  SPECCONV_TRY(conv::make_plan(problem, options, {}, *made, error));
  *plan = made;
  return SC_OK;
}

size_t sc_conv_workspace_bytes(const sc_conv_plan* plan) {
  return plan != nullptr ? plan->workspace_bytes : 0;
}

sc_status sc_conv_describe(const sc_conv_plan* plan, sc_passes pass, sc_conv_pass_info* info,
                           sc_error* error) {
  SPECCONV_TRY(check_passes(plan, pass, error));
  if ((pass & (pass - 1)) != 0) {
    return Failure(error, SC_INVALID_ARGUMENT) << "pass is " << pass << " but must be a single one";
  }
  sc_conv_pass_info result = SC_CONV_PASS_INFO_INIT;
  const int rank = plan->problem.rank;
  for (int a = 0; a < rank; ++a) result.tile[a] = 1;
  result.algorithm = SC_ALGORITHM_DIRECT;
  if (plan->device != nullptr) {
    plan->device->describe(*plan, pass, result);
  } else if (pass == SC_PASS_BIAS_GRAD) {
    constexpr double kCyclesPerElement = 0.4;
    result.estimated_cycles = kCyclesPerElement / plan->machine.threads;
    for (const Index size : plan->problem.output.size)
      result.estimated_cycles *= static_cast<double>(size);
  } else if (plan->has_sweep(pass)) {
    const conv::SweepPlan& sweep = plan->sweep_of(pass);
    result.algorithm = sweep.solver->algorithm;
    for (int a = 0; a < rank; ++a) result.tile[a] = sweep.schedule.tile[a + conv::kAxes - rank];
    const bool shared = plan->shares_gradients && pass != SC_PASS_FORWARD;
    result.estimated_cycles = sweep.cycles / (shared ? 2 : 1);
  } else if (plan->algorithm != SC_ALGORITHM_AUTO) {
    result.algorithm = plan->algorithm;
  }
  return write_sized(result, "info", info, error);
}

sc_status sc_conv_run(const sc_conv_plan* plan, sc_passes passes, const sc_conv_tensors* tensors,
                      const sc_context* context, sc_error* error) {
  SPECCONV_TRY(check_passes(plan, passes, error));
  sc_conv_tensors given = SC_CONV_TENSORS_INIT;
  SPECCONV_TRY(read_sized(tensors, "tensors", given, error));
  SPECCONV_TRY(check_tensors(*plan, passes, given, error));
  sc_conv_epilogue epilogue = SC_CONV_EPILOGUE_INIT;
  if (given.epilogue != nullptr) {
    SPECCONV_TRY(read_epilogue(*plan, given.epilogue, epilogue, error));
    given.epilogue = &epilogue;
    const void* result = plan->result_pass == SC_PASS_FORWARD ? given.output : given.input_grad;
    if (result != nullptr && epilogue.residual == result) {
      return Failure(error, SC_INVALID_ARGUMENT) << "the residual must not overlap the result";
    }
  }
  sc_context lent;
  SPECCONV_TRY(read_context(context, plan->workspace_bytes, lent, error));
  if (plan->device != nullptr) return plan->device->run(*plan, passes, given, lent, error);
  conv::run_passes(*plan, passes, given, lent);
  if (lent.should_stop == nullptr || lent.should_stop(lent.stop_argument) == 0) return SC_OK;
  return Failure(error, SC_STOPPED) << "should_stop ended the convolution";
}

size_t sc_conv_prepared_bytes(const sc_conv_plan* plan) {
  return plan != nullptr && plan->device == nullptr ? conv::prepared_bytes(*plan) : 0;
}

sc_status sc_conv_prepare(const sc_conv_plan* plan, const void* weight, void* prepared,
                          size_t prepared_bytes, const sc_context* context, sc_error* error) {
  SPECCONV_TRY(check_not_null(plan, "plan", error));
  SPECCONV_TRY(check_not_null(weight, "weight", error));
  if (plan->device != nullptr) return SC_OK;  // it reads the weights as they are
  SPECCONV_TRY(check_not_null(prepared, "the prepared buffer", error));
  SPECCONV_TRY(
      check_bytes("the prepared buffer", prepared_bytes, conv::prepared_bytes(*plan), error));
  sc_context lent;
  SPECCONV_TRY(read_context(context, plan->workspace_bytes, lent, error));
  lent.should_stop = nullptr;
  conv::prepare(*plan, weight, prepared, lent);
  return SC_OK;
}

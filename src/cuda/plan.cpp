#include "cuda/plan.hpp"

#include <specconv/cuda.h>

#include <new>

#include "base/sized_struct.hpp"
#include "cuda/passes.hpp"

namespace specconv::cuda {
namespace {

constexpr std::size_t kLargestCap = (std::size_t{1} << 31) - (1 << 20);

void describe(const sc_conv_plan& base, sc_passes pass, sc_conv_pass_info& info) {
  const auto& plan = static_cast<const Plan&>(base);
  if (pass == SC_PASS_BIAS_GRAD) {
    info.estimated_cycles = bias_grad_cycles(plan.problem, plan.gpu);
    return;
  }
  info.algorithm = plan.algorithm;
  const Method* method = plan.method_of(pass);
  if (method == nullptr) return;
  const int rank = plan.problem.rank;
  for (int a = 0; a < rank; ++a) info.tile[a] = method->tile[a + kAxes - rank];
  info.estimated_cycles = method->cycles;
}

constexpr conv::Device kDevice = {
    [](const sc_conv_plan& plan, sc_passes passes, const sc_conv_tensors& tensors,
       const sc_context& context, sc_error* error) {
      return run_passes(static_cast<const Plan&>(plan), passes, tensors, context, error);
    },
    describe, [](sc_conv_plan* plan) { delete static_cast<Plan*>(plan); }};

sc_status check_options(const sc_conv_options& options, sc_error* error) {
  if (options.algorithm == SC_ALGORITHM_DIRECT || options.algorithm == SC_ALGORITHM_WINOGRAD) {
    return Failure(error, SC_UNSUPPORTED) << sc_algorithm_name(options.algorithm)
                                          << " runs on the CPU only; a GPU has fft and phasor";
  }
  if ((options.flags & (SC_CONV_OBLIVIOUS | SC_CONV_TUNE)) != 0) {
    return Failure(error, SC_UNSUPPORTED) << "a GPU's plan can be neither oblivious nor tuned";
  }
  return SC_OK;
}

sc_status choose_methods(const sc_conv_options& options, const Judge& judge, Plan& plan,
                         sc_error* error) {
  const std::size_t cap = lesser(options.workspace_cap_bytes, kLargestCap);
  const std::size_t reserved = reserved_bytes(plan.problem);
  std::size_t largest =
      (plan.passes & SC_PASS_BIAS_GRAD) != 0 ? bias_grad_bytes(plan.problem, plan.gpu) : 0;
  const auto refuse = [&]() -> sc_status {
    return Failure(error, SC_UNSUPPORTED)
           << "every tile needs more than the workspace cap of " << cap
           << " bytes, or cuts the batch into over 2^30 pieces";
  };
  if (reserved + largest > cap) return refuse();
  const Terms terms = {plan.gpu, plan.algorithm == SC_ALGORITHM_PHASOR,
                       (options.flags & SC_CONV_ALLOW_TF32) != 0, cap - reserved};
  for (const sc_passes pass : {SC_PASS_FORWARD, SC_PASS_INPUT_GRAD, SC_PASS_WEIGHT_GRAD}) {
    if (!plan.has_sweep(pass)) continue;
    std::unique_ptr<Method>& method = plan.methods[std::countr_zero(pass)];
    const Correlation correlation(plan.problem, pass);
    SPECCONV_TRY(choose_method(correlation, terms, judge, plan.fft_plans, method, error));
    if (!method) return refuse();
    largest = greater(largest, method->workspace_bytes);
  }
  plan.workspace_bytes = reserved + largest;
  return SC_OK;
}

sc_status fill_plan(const sc_conv_problem* problem, const sc_conv_options* given,
                    const Judge& judge, Plan& plan, sc_error* error) {
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  if (given != nullptr) SPECCONV_TRY(read_sized(given, "options", options, error));
  SPECCONV_TRY(check_options(options, error));
  SPECCONV_TRY(conv::begin_plan(problem, given, options, plan, error));
  if (plan.problem.dtype == SC_FLOAT64) {
    return Failure(error, SC_UNSUPPORTED) << "float64 runs on the CPU only";
  }
  SPECCONV_TRY(open_gpu(plan.gpu, error));
  if (plan.algorithm == SC_ALGORITHM_AUTO) plan.algorithm = SC_ALGORITHM_FFT;
  plan.device = &kDevice;
  return choose_methods(options, judge, plan, error);
}

}  // namespace

sc_status create_plan(const sc_conv_problem* problem, const sc_conv_options* options,
                      const Judge& judge, sc_conv_plan** plan, sc_error* error) {
  if (plan == nullptr) return Failure(error, SC_INVALID_ARGUMENT) << "plan is null";
  *plan = nullptr;
  try {
    auto made = std::make_unique<Plan>();
    SPECCONV_TRY(fill_plan(problem, options, judge, *made, error));
    *plan = made.release();
    return SC_OK;
  } catch (const std::bad_alloc&) {
    return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for a plan";
  }
}

}  // namespace specconv::cuda

sc_status sc_cuda_plan_create(const sc_conv_problem* problem, const sc_conv_options* options,
                              sc_conv_plan** plan, sc_error* error) {
  return specconv::cuda::create_plan(problem, options, {}, plan, error);
}

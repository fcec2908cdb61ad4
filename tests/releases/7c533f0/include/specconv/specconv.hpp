// Owners and exceptions over specconv/conv.h and specconv/host.h, for C++17 and later. Problems,
// options and tensors are the C structs.
#ifndef SPECCONV_SPECCONV_HPP
#define SPECCONV_SPECCONV_HPP

#include <specconv/host.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace specconv {
// Keeps these inline symbols apart from the library's own, and from a later release's.
inline namespace v1 {

using Shape = std::vector<std::int64_t>;

class Error : public std::runtime_error {
 public:
  Error(sc_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  sc_status status() const noexcept { return status_; }

 private:
  sc_status status_;
};

// Calls a C function whose last parameter is an sc_error*, and throws Error if it fails.
template <class Function, class... Arguments>
void checked(Function function, Arguments... arguments) {
  sc_error error{};
  const sc_status status = function(arguments..., &error);
  if (status != SC_OK) throw Error(status, error.message);
}

inline sc_machine host_machine() {
  sc_machine machine = SC_MACHINE_INIT;
  checked(sc_host_machine, &machine);
  return machine;
}

// Valid until this thread next asks for one; see sc_host_context().
inline sc_context host_context(std::size_t workspace_bytes) {
  sc_context context = SC_CONTEXT_INIT;
  checked(sc_host_context, workspace_bytes, &context);
  return context;
}

// A problem on float or double tensors, whose other fields have their defaults.
template <class T>
sc_conv_problem conv_problem(const Shape& input_shape, const Shape& weight_shape) {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>);
  const std::size_t axes = input_shape.size();
  if (axes < 3 || axes > 2 + SC_MAX_RANK || weight_shape.size() != axes) {
    throw Error(SC_INVALID_SHAPE, "input has " + std::to_string(axes) + " axes and weight has " +
                                      std::to_string(weight_shape.size()) +
                                      ", but both must have 3, 4 or 5");
  }
  sc_conv_problem problem = SC_CONV_PROBLEM_INIT;
  problem.dtype = std::is_same_v<T, float> ? SC_FLOAT32 : SC_FLOAT64;
  problem.rank = static_cast<std::int32_t>(axes - 2);
  std::copy(input_shape.begin(), input_shape.end(), problem.input_shape);
  std::copy(weight_shape.begin(), weight_shape.end(), problem.weight_shape);
  return problem;
}

inline Shape output_shape(const sc_conv_problem& problem) {
  std::int64_t sizes[2 + SC_MAX_RANK] = {};
  checked(sc_conv_output_shape, &problem, sizes);
  return {sizes, sizes + 2 + problem.rank};
}

// Any number of threads may run one plan at once.
class ConvPlan {
 public:
  explicit ConvPlan(const sc_conv_problem& problem,
                    const sc_conv_options& options = SC_CONV_OPTIONS_INIT) {
    sc_conv_plan* plan = nullptr;
    checked(sc_conv_plan_create, &problem, &options, &plan);
    plan_.reset(plan);
  }

  const sc_conv_plan* get() const noexcept { return plan_.get(); }

  std::size_t workspace_bytes() const noexcept { return sc_conv_workspace_bytes(get()); }

  sc_conv_pass_info describe(sc_passes pass) const {
    sc_conv_pass_info info = SC_CONV_PASS_INFO_INIT;
    checked(sc_conv_describe, get(), pass, &info);
    return info;
  }

  void run(sc_passes passes, const sc_conv_tensors& tensors, const sc_context& context) const {
    checked(sc_conv_run, get(), passes, &tensors, &context);
  }

  // With the host's threads and the calling thread's workspace.
  void run(sc_passes passes, const sc_conv_tensors& tensors) const {
    run(passes, tensors, host_context(workspace_bytes()));
  }

 private:
  struct Destroy {
    void operator()(sc_conv_plan* plan) const noexcept { sc_conv_plan_destroy(plan); }
  };

  std::unique_ptr<sc_conv_plan, Destroy> plan_;
};

// Fixed kernels, transformed once for one plan. They can be moved but not copied, because the
// contents are valid only at their address.
class PreparedKernels {
 public:
  PreparedKernels(const ConvPlan& plan, const void* weight, const sc_context& context) {
    const std::size_t bytes = sc_conv_prepared_bytes(plan.get());
    memory_ = std::make_unique<std::byte[]>(bytes);
    checked(sc_conv_prepare, plan.get(), weight, memory_.get(), bytes, &context);
  }

  PreparedKernels(const ConvPlan& plan, const void* weight)
      : PreparedKernels(plan, weight, host_context(plan.workspace_bytes())) {}

  // For sc_conv_tensors::prepared.
  const void* get() const noexcept { return memory_.get(); }

 private:
  std::unique_ptr<std::byte[]> memory_;
};

}  // namespace v1
}  // namespace specconv

#endif

// specconv._cuda: a plan for a GPU. _cuda.pyi describes it.
#include <nanobind/nanobind.h>
#include <specconv/cuda.h>

#include "arguments.hpp"

namespace specconv::python {
namespace {

class GpuPlan {
 public:
  GpuPlan(nb::handle source, sc_dtype dtype, nb::handle layouts, sc_passes passes,
          nb::handle wanted, bool allows_tf32)
      : passes_(passes) {
    sc_conv_problem problem = read_problem(source);
    read_layouts(layouts, problem);
    problem.dtype = dtype;
    rank_ = problem.rank;
    sc_conv_options options = read_options(wanted, passes);
    options.flags = allows_tf32 ? SC_CONV_ALLOW_TF32 : 0;
    sc_conv_plan* plan = nullptr;
    sc_error error;
    const sc_status status = sc_cuda_plan_create(&problem, &options, &plan, &error);
    check(status == SC_UNSUPPORTED ? SC_INVALID_ARGUMENT : status, error);
    plan_.reset(plan);
  }

  std::size_t workspace_bytes() const { return sc_conv_workspace_bytes(plan_.get()); }
  nb::tuple describe(sc_passes pass) const { return describe_pass(plan_.get(), rank_, pass); }

  void run_at(const sc_conv_tensors& tensors, Address workspace, Address stream) const {
    sc_context context = SC_CONTEXT_INIT;
    context.workspace = std::bit_cast<void*>(workspace);
    context.workspace_bytes = workspace_bytes();
    context.stream = std::bit_cast<void*>(stream);
    sc_error error;
    sc_status status = SC_OK;
    {
      const nb::gil_scoped_release unlocked;  // a full queue makes a launch wait
      status = sc_conv_run(plan_.get(), passes_, &tensors, &context, &error);
    }
    check(status, error);
  }

 private:
  sc_passes passes_;
  int rank_ = 0;
  OwnedPlan plan_{nullptr, &sc_conv_plan_destroy};
};

void define(nb::module_& module) {
  nb::class_<GpuPlan> plan(module, "Plan");
  plan.def(nb::init<nb::handle, sc_dtype, nb::handle, sc_passes, nb::handle, bool>())
      .def_prop_ro("workspace_bytes", &GpuPlan::workspace_bytes)
      .def("describe", &GpuPlan::describe);
  define_run_at<Address, Address>(plan, &GpuPlan::run_at, nb::arg("workspace"), nb::arg("stream"));
}

}  // namespace
}  // namespace specconv::python

NB_MODULE(_cuda, module) { specconv::python::define(module); }

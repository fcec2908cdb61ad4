// specconv._core, which _core.pyi describes.
#include "module.hpp"

#include <nanobind/nanobind.h>

#include "arguments.hpp"
#include "host/model/error.hpp"
#include "host/threads.hpp"
#include "io/error.hpp"
#include "plan.hpp"

namespace specconv::python {
namespace {

using namespace nb::literals;

nb::tuple output_shape(nb::handle source) {
  const sc_conv_problem problem = read_problem(source);
  int64_t shape[2 + SC_MAX_RANK];
  sc_error error;
  check(sc_conv_output_shape(&problem, shape, &error), error);
  return as_tuple(shape, 2 + problem.rank);
}

nb::tuple machine() {
  sc_machine found = SC_MACHINE_INIT;
  sc_error error;
  check(sc_host_machine(&found, &error), error);
  return nb::make_tuple(sc_isa_name(found.isa), found.threads,
                        (found.features & SC_FEATURE_BFLOAT16) != 0);
}

nb::tuple calibrate(double seconds) {
  sc_calibration found = SC_CALIBRATION_INIT;
  found.seconds = seconds;
  found.should_stop = [](void*) {
    const nb::gil_scoped_acquire lock;
    return PyErr_CheckSignals();
  };
  sc_error error;
  const sc_status status = [&] {
    const nb::gil_scoped_release unlock;
    return sc_host_calibrate(&found, &error);
  }();
  if (status == SC_STOPPED) throw nb::python_error();
  check(status, error);
  return nb::make_tuple(found.layers, found.built_in_loss, found.measured_loss,
                        nb::bytes(found.path));
}

void make_plan(Plan* memory, nb::handle source, nb::handle layouts, sc_passes passes,
               nb::handle options) {
  sc_conv_problem problem = read_problem(source);
  read_layouts(layouts, problem);
  new (memory) Plan(problem, read_options(options, passes));
}

void run(const Plan& plan, const ConstArray& input, const ConstArray& weight,
         const ConstArray& bias, const ConstArray& output_grad, const ConstArray& input_grad_bias,
         const Array& output, const Array& input_grad, const Array& weight_grad,
         const Array& bias_grad, const Bytes& prepared) {
  plan.run({input, weight, bias, output_grad, input_grad_bias, output, input_grad, weight_grad,
            bias_grad, prepared});
}

// Without noconvert, a result could be written to a temporary copy.
auto optional_array(const char* name) { return nb::arg(name).noconvert() = nb::none(); }

void define(nb::module_& module) {
  const nb::exception<UnsupportedError> unsupported(module, "UnsupportedError", PyExc_ValueError);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const host::ModelError& error) {
      set_python_error(error.status, error.what());
    } catch (const io::DataError& error) {
      set_python_error(SC_INVALID_ARGUMENT, error.what());
    }
  });
  module.attr("version") = sc_version();
  module.attr("max_threads") = SC_MAX_THREADS;
  module.def("machine", &machine);
  module.def("calibrate", &calibrate);
  module.def("set_thread_count", &host::set_thread_count);
  module.def("output_shape", &output_shape);
  module.def("release_workspace", &sc_host_release_workspace,
             "Frees the scratch memory that the calling thread keeps between calls.");
  define_files(module);
  define_model(module);
  define_noise(module);
  nb::class_<Plan> plan(module, "Plan");
  plan.def("__init__", &make_plan)
      .def_prop_ro("prepared_bytes", &Plan::prepared_bytes)
      .def("describe", &Plan::describe)
      .def("prepare", &Plan::prepare, "weight"_a.noconvert(), "prepared"_a.noconvert())
      .def("run", &run, optional_array("input"), optional_array("weight"), optional_array("bias"),
           optional_array("output_grad"), optional_array("input_grad_bias"),
           optional_array("output"), optional_array("input_grad"), optional_array("weight_grad"),
           optional_array("bias_grad"), optional_array("prepared"));
  define_run_at<const Bytes&>(plan, &Plan::run_at, optional_array("prepared"));
}

}  // namespace
}  // namespace specconv::python

NB_MODULE(_core, module) {
  // Cached plans outlive the module where PyTorch's dispatcher holds on to the hook.
  nanobind::set_leak_warnings(false);
  specconv::python::define(module);
}

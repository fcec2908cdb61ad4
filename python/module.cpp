// specconv._core, which _core.pyi describes.
#include "module.hpp"

#include "arguments.hpp"
#include "host/model/error.hpp"
#include "host/threads.hpp"
#include "interrupts.hpp"
#include "io/error.hpp"

namespace specconv::python {
namespace {

nb::tuple output_shape(nb::handle source) {
  const sc_conv_problem problem = read_problem(source);
  int64_t shape[2 + SC_MAX_RANK];
  host::call_or_throw(sc_conv_output_shape, &problem, shape);
  return as_tuple(shape, 2 + problem.rank);
}

nb::tuple machine() {
  sc_machine found = SC_MACHINE_INIT;
  host::call_or_throw(sc_host_machine, &found);
  return nb::make_tuple(sc_isa_name(found.isa), found.threads,
                        (found.features & SC_FEATURE_BFLOAT16) != 0);
}

nb::tuple calibrate(double seconds) {
  sc_calibration found = SC_CALIBRATION_INIT;
  found.seconds = seconds;
  call_interruptibly([&](host::Stop stop) {
    found.should_stop = stop.should_stop;
    found.stop_argument = stop.argument;
    host::call_or_throw(sc_host_calibrate, &found);
  });
  return nb::make_tuple(found.layers, found.built_in_loss, found.measured_loss,
                        nb::bytes(found.path));
}

// `unsupported` is the class UnsupportedError.
void set_python_error(const std::exception_ptr& thrown, void* unsupported) {
  try {
    std::rethrow_exception(thrown);
  } catch (const host::ModelError& error) {
    PyErr_SetObject(error.status == SC_UNSUPPORTED     ? static_cast<PyObject*>(unsupported)
                    : error.status == SC_OUT_OF_MEMORY ? PyExc_MemoryError
                    : error.status == SC_DEVICE_ERROR  ? PyExc_RuntimeError
                                                       : PyExc_ValueError,
                    as_text(error.what()).ptr());
  } catch (const io::DataError& error) {
    PyErr_SetObject(PyExc_ValueError, as_text(error.what()).ptr());
  }
}

void define(nb::module_& module) {
  PyObject* const unsupported =
      PyErr_NewException("specconv._core.UnsupportedError", PyExc_ValueError, nullptr);
  module.attr("UnsupportedError") = nb::handle(unsupported);
  nb::register_exception_translator(set_python_error, unsupported);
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
  define_numpy_call(module);
  define_plan(module);
}

}  // namespace
}  // namespace specconv::python

NB_MODULE(_core, module) {
  // Cached plans outlive the module where PyTorch's dispatcher holds on to the hook.
  nanobind::set_leak_warnings(false);
  specconv::python::define(module);
}

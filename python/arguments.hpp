// Between the C API's structs and statuses, and the tuples and exceptions of specconv/_plans.py.
#pragma once

#include <nanobind/nanobind.h>
#include <specconv/host.h>

#include <bit>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string_view>

namespace specconv::python {

namespace nb = nanobind;

using OwnedPlan = std::unique_ptr<sc_conv_plan, decltype(&sc_conv_plan_destroy)>;

struct UnsupportedError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Names from a file need not be UTF-8. Bytes that are not become escapes, so names stay distinct.
nb::str as_text(std::string_view bytes);

// These turn a failure into the Python exception for its status, and need the GIL.
void set_python_error(sc_status status, const char* message);
void check(sc_status status, const sc_error& error);

sc_conv_problem read_problem(nb::handle source);
void read_layouts(nb::handle layouts, sc_conv_problem& problem);
sc_conv_options read_options(nb::handle source, sc_passes passes);

// PyTorch gives tensors and streams as numbers.
using Address = std::uintptr_t;

// Defines `run_at(*leading, input=0, ...)`, which calls run(plan, tensors, leading...).
template <class... Leading, class Plan>
void define_run_at(nb::class_<Plan>& type, const auto& run, const auto&... leading_names) {
  using nb::literals::operator""_a;
  const auto by_addresses = [run](const Plan& plan, Leading... leading, Address input,
                                  Address weight, Address bias, Address output_grad,
                                  Address input_grad_bias, Address output, Address input_grad,
                                  Address weight_grad, Address bias_grad) {
    const auto at = [](Address address) { return std::bit_cast<void*>(address); };
    sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
    tensors.input = at(input);
    tensors.weight = at(weight);
    tensors.bias = at(bias);
    tensors.output_grad = at(output_grad);
    tensors.input_grad_bias = at(input_grad_bias);
    tensors.output = at(output);
    tensors.input_grad = at(input_grad);
    tensors.weight_grad = at(weight_grad);
    tensors.bias_grad = at(bias_grad);
    std::invoke(run, plan, tensors, leading...);
  };
  type.def("run_at", by_addresses, leading_names..., "input"_a = 0, "weight"_a = 0, "bias"_a = 0,
           "output_grad"_a = 0, "input_grad_bias"_a = 0, "output"_a = 0, "input_grad"_a = 0,
           "weight_grad"_a = 0, "bias_grad"_a = 0);
}

nb::tuple as_tuple(const int64_t* values, int64_t count);

// The algorithm, the tile and the estimated cycles.
nb::tuple describe_pass(const sc_conv_plan* plan, int rank, sc_passes pass);

}  // namespace specconv::python

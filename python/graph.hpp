// Between the core's tensors and graphs, and Python's arrays and specconv/_graph.py.
#pragma once

#include <nanobind/ndarray.h>

#include "arguments.hpp"
#include "host/model/owned_graph.hpp"

namespace specconv::python {

using Input = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

nb::object python_class(const char* name);
nb::object declaration_of(const sc_tensor& tensor);

// None of these copies a tensor's data. `owner` is what keeps that alive for Python.
sc_tensor tensor_of(const Input& array);
nb::object array_of(const sc_tensor& tensor, nb::handle owner);
host::OwnedGraph from_python(nb::handle source);
nb::object to_python(const sc_graph& graph, nb::handle owner);

}  // namespace specconv::python

// Between the C API's structs, and the tuples of specconv/_plans.py.
#pragma once

#include <nanobind/nanobind.h>
#include <specconv/host.h>

#include <string_view>

namespace specconv::python {

namespace nb = nanobind;

template <class T>
T field(nb::handle source, const char* name) {
  return nb::cast<T>(source.attr(name));
}

// Names from a file need not be UTF-8. Bytes that are not become escapes, so names stay distinct.
nb::str as_text(std::string_view bytes);
nb::tuple as_tuple(const int64_t* values, int64_t count);

// An unknown name gives a number that the core refuses.
sc_algorithm algorithm_named(nb::handle name);
sc_conv_problem read_problem(nb::handle source);
void read_layouts(nb::handle layouts, sc_conv_problem& problem);
sc_conv_options read_options(nb::handle source, sc_passes passes);

}  // namespace specconv::python

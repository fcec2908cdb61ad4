// specconv._core.Model.
#pragma once

#include <nanobind/nanobind.h>

namespace specconv::python {

void define_model(nanobind::module_& module);

}  // namespace specconv::python

// specconv._core.draw_noise.
#pragma once

#include <nanobind/nanobind.h>

namespace specconv::python {

void define_noise(nanobind::module_& module);

}  // namespace specconv::python

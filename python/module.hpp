// The parts of specconv._core that have files of their own.
#pragma once

#include <nanobind/nanobind.h>

namespace specconv::python {

void define_files(nanobind::module_& module);
void define_model(nanobind::module_& module);
void define_noise(nanobind::module_& module);
void define_numpy_call(nanobind::module_& module);
void define_plan(nanobind::module_& module);

}  // namespace specconv::python

// specconv._cuda: the maker of plans for a GPU, which `_core.Plan` takes.
#include <nanobind/nanobind.h>
#include <specconv/cuda.h>

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it
NB_MODULE(_cuda, module) {
  module.attr("create_plan") = nanobind::capsule(reinterpret_cast<void*>(&sc_cuda_plan_create));
}

#include <specconv/host.h>

#include <cstdlib>

#include "base/sized_struct.hpp"
#include "host/cpu.hpp"
#include "host/tuner.hpp"

sc_status sc_conv_plan_create(const sc_conv_problem* problem, const sc_conv_options* options,
                              sc_conv_plan** plan, sc_error* error) {
  using namespace specconv;
  if (plan != nullptr) *plan = nullptr;
  sc_conv_options chosen = SC_CONV_OPTIONS_INIT;
  if (options != nullptr) SPECCONV_TRY(read_sized(options, "options", chosen, error));
  sc_machine machine = SC_MACHINE_INIT;
  if (chosen.machine == nullptr) {
    SPECCONV_TRY(sc_host_machine(&machine, error));
    chosen.machine = &machine;
  } else {
    SPECCONV_TRY(read_sized(chosen.machine, "machine", machine, error));
    SPECCONV_TRY(host::check_cpu_runs(machine, error));
  }
  // Memory on a cache line holds its plan at its very start, where destroy frees it.
  const auto bytes = round_up<std::size_t>(sc_conv_plan_bytes(), kCacheLineBytes);
  void* memory = std::aligned_alloc(kCacheLineBytes, bytes);
  if (memory == nullptr) return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for a plan";
  const bool tunes = (chosen.flags & SC_CONV_TUNE) != 0;
  chosen.flags &= ~uint32_t{SC_CONV_TUNE};
  sc_status status = sc_conv_plan_init(problem, &chosen, memory, bytes, plan, error);
  if (status == SC_OK && tunes) {
    status = host::tune(problem, chosen, **plan, error);
    if (status != SC_OK) *plan = nullptr;
  }
  if (status != SC_OK) std::free(memory);
  return status;
}

void sc_conv_plan_destroy(sc_conv_plan* plan) {
  if (plan != nullptr && plan->device != nullptr) return plan->device->destroy(plan);
  std::free(plan);
}

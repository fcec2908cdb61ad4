#include "base/machine.hpp"

#include "base/checks.hpp"
#include "base/isa.hpp"
#include "base/sized_struct.hpp"

namespace specconv {

sc_status read_machine(const sc_machine* given, sc_machine& machine, sc_error* error) {
  machine = SC_MACHINE_INIT;
  if (given != nullptr) SPECCONV_TRY(read_sized(given, "machine", machine, error));
  if (machine.isa == SC_ISA_BASELINE) machine.isa = kBaselineIsa;
  SPECCONV_TRY(
      check_known(sc_isa_name(machine.isa) != nullptr, "instruction set", machine.isa, error));
  if (!is_built(machine.isa)) {
    return Failure(error, SC_UNSUPPORTED)
           << "this build has no " << sc_isa_name(machine.isa) << " kernels";
  }
  if (machine.threads < 1 || machine.threads > SC_MAX_THREADS) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "threads is " << machine.threads << " but must be 1 to " << SC_MAX_THREADS;
  }
  return SC_OK;
}

sc_status read_context(const sc_context* given, std::size_t workspace_bytes, sc_context& context,
                       sc_error* error) {
  context = SC_CONTEXT_INIT;
  if (given != nullptr) SPECCONV_TRY(read_sized(given, "context", context, error));
  const std::size_t available = context.workspace != nullptr ? context.workspace_bytes : 0;
  if (available < workspace_bytes) {
    return Failure(error, SC_SHORT_BUFFER)
           << "the workspace has " << available << " bytes but the plan needs " << workspace_bytes;
  }
  return SC_OK;
}

}  // namespace specconv

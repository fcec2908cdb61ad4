#include "trusted/workers.hpp"

#include <sgx_utils.h>

#include "formats/speculation.hpp"

namespace specconv::enclave {

// XFRM names registers, not instructions. Every CPU with SGX that has AVX's registers also has AVX2
// and FMA, and every one that has AVX-512's also has its F, DQ, BW and VL subsets.
sc_isa enclave_isa() {
  const std::uint64_t xfrm = sgx_self_report()->body.attributes.xfrm;
  if ((xfrm & SGX_XFRM_AVX512) == SGX_XFRM_AVX512) return SC_ISA_AVX512;
  return (xfrm & SGX_XFRM_AVX) == SGX_XFRM_AVX ? SC_ISA_AVX2 : SC_ISA_SSE2;
}

sc_status Workers::describe(sc_machine& machine, sc_error* error) const {
  if (count < 1 || count > kMaxThreads) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "threads is " << count << " but the enclave takes 1 to " << kMaxThreads;
  }
  stop_speculation();
  // Only the host could tell the sizes of the caches, so they stay at their defaults.
  machine = SC_MACHINE_INIT;
  machine.isa = enclave_isa();
  machine.threads = count;
  return SC_OK;
}

sc_context Workers::context(const Private<std::byte>& workspace, std::size_t bytes) const {
  sc_context made = SC_CONTEXT_INIT;
  made.parallel_for = Pool::parallel_for;
  made.pool = &pool;
  made.workspace = workspace.get();
  made.workspace_bytes = bytes;
  return made;
}

}  // namespace specconv::enclave

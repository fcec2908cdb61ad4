// The CPU as the enclave sees it, and the threads that share a job.
#pragma once

#include "trusted/pool.hpp"
#include "trusted/private_memory.hpp"

namespace specconv::enclave {

// From the enclave's XFRM, which the CPU vouches for. CPUID is illegal here, and the host may lie.
sc_isa enclave_isa();

struct Workers {
  Pool& pool;
  std::int32_t count;  // as the host gave it, until describe() has checked it

  sc_status describe(sc_machine& machine, sc_error* error) const;
  sc_context context(const Private<std::byte>& workspace, std::size_t bytes) const;
};

}  // namespace specconv::enclave

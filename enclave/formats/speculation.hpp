#pragma once

namespace specconv::enclave {

// Call this after checking a value from the host, so that the CPU does not run ahead on the guess
// that the check passed.
inline void stop_speculation() { __builtin_ia32_lfence(); }

}  // namespace specconv::enclave

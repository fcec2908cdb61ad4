// What sc_host_supports() cannot say of the CPU.
#pragma once

namespace specconv::host {

inline bool cpu_has_bfloat16() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace specconv::host

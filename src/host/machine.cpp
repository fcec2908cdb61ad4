// CPU detection.
#include <specconv/host.h>
#include <strings.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "base/isa.hpp"
#include "base/sized_struct.hpp"
#include "host/cpu.hpp"
#include "host/forks.hpp"
#include "host/measured_prices.hpp"
#include "host/threads.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace specconv {
namespace {

bool cpu_has([[maybe_unused]] sc_isa isa) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == SC_ISA_AVX2) return avx2;
  if (isa == SC_ISA_AVX512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  }
#endif
  return true;
}

#if defined(__x86_64__)
// Clang 14's __builtin_cpu_supports does not know it. CPUID is slow in a virtual machine.
bool cpu_has_avx_vnni() {
  static const bool kHasIt = [] {
    unsigned features = 0, unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
           (features & bit_AVXVNNI) != 0;
  }();
  return kHasIt;
}
[[maybe_unused]] const bool kVnniIsKnown = host::made_at_load(cpu_has_avx_vnni);
#endif

bool cpu_has_vnni([[maybe_unused]] sc_isa isa) {
#if defined(__x86_64__)
  if (isa == SC_ISA_AVX2) return cpu_has_avx_vnni();
  if (isa == SC_ISA_AVX512) return __builtin_cpu_supports("avx512vnni");
#endif
  return false;
}

// Calls body(isa, features, name) for all that SPECCONV_ISA may ask for, the best last.
template <class Body>
void for_each_choice(const Body& body) {
  for (const sc_isa isa : kBuiltIsas) {
    if (!cpu_has(isa)) continue;
    const std::string name = sc_isa_name(isa);
    const bool is_modelled = isa == SC_ISA_SSE2 || isa == SC_ISA_NEON;
    if (is_modelled) body(isa, SC_FEATURE_BFLOAT16, name + "+bf16");
    body(isa, 0, name);
    const std::uint64_t vnni = cpu_has_vnni(isa) ? SC_FEATURE_VNNI : 0;
    if (vnni != 0) body(isa, vnni, name + "+vnni");
    if (isa == SC_ISA_AVX512 && host::cpu_has_bfloat16())
      body(isa, vnni | SC_FEATURE_BFLOAT16, name + "+bf16");
  }
}

sc_status choose_isa(sc_machine& machine, sc_error* error) {
  const char* wanted = std::getenv("SPECCONV_ISA");
  const bool any = wanted == nullptr || *wanted == '\0';
  machine.isa = SC_ISA_BASELINE;
  for_each_choice([&](sc_isa isa, std::uint64_t features, const std::string& name) {
    if (any || strcasecmp(wanted, name.c_str()) == 0)
      machine.isa = isa, machine.features = features;
  });
  if (machine.isa != SC_ISA_BASELINE) return SC_OK;
  Failure failure(error, SC_UNSUPPORTED);
  failure << "SPECCONV_ISA is \"" << wanted << "\" but this machine offers:";
  for_each_choice(
      [&](sc_isa, std::uint64_t, const std::string& name) { failure << " " << name.c_str(); });
  return failure;
}

sc_machine detect_caches() {
  sc_machine machine = SC_MACHINE_INIT;
#if defined(_SC_LEVEL1_DCACHE_SIZE)
  const auto detect = [](int name, std::size_t& bytes) {
    if (const long found = sysconf(name); found > 0) bytes = static_cast<std::size_t>(found);
  };
  detect(_SC_LEVEL1_DCACHE_SIZE, machine.l1_bytes);
  detect(_SC_LEVEL2_CACHE_SIZE, machine.l2_bytes);
  detect(_SC_LEVEL3_CACHE_SIZE, machine.l3_bytes);
#endif
  // A server reports the L3 of its whole socket, of which a core reaches a part quickly.
  machine.l3_bytes = lesser(machine.l3_bytes, std::size_t{32} << 20);
  return machine;
}

const sc_machine& caches() {
  static const sc_machine kCaches = detect_caches();  // CPUID is slow in a virtual machine
  return kCaches;
}
[[maybe_unused]] const bool kCachesAreMade = host::made_at_load(caches);

}  // namespace

bool host::cpu_has_bfloat16() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

sc_status host::check_cpu_runs(const sc_machine& machine, sc_error* error) {
  if (sc_isa_name(machine.isa) != nullptr && sc_host_supports(machine.isa) == 0) {
    return Failure(error, SC_UNSUPPORTED)
           << "this machine cannot run " << sc_isa_name(machine.isa) << " kernels";
  }
  if (machine.isa == SC_ISA_AVX512 && (machine.features & SC_FEATURE_BFLOAT16) != 0 &&
      !cpu_has_bfloat16()) {
    return Failure(error, SC_UNSUPPORTED) << "this machine lacks AVX512-BF16";
  }
  const bool is_wide = machine.isa == SC_ISA_AVX2 || machine.isa == SC_ISA_AVX512;
  if (is_wide && (machine.features & SC_FEATURE_VNNI) != 0 && !cpu_has_vnni(machine.isa))
    return Failure(error, SC_UNSUPPORTED) << "this machine lacks VNNI";
  return SC_OK;
}

}  // namespace specconv

int sc_host_supports(sc_isa isa) {
  return static_cast<int>(isa == SC_ISA_BASELINE ||
                          (specconv::is_built(isa) && specconv::cpu_has(isa)));
}

sc_status sc_host_machine(sc_machine* machine, sc_error* error) {
  using namespace specconv;
  sc_machine found = caches();
  SPECCONV_TRY(choose_isa(found, error));
  found.prices = host::measured_prices(found.isa);
  found.threads = lesser(host::thread_count(), SC_MAX_THREADS);
  return write_sized(found, "machine", machine, error);
}

// The instruction sets that this target's kernels are compiled for. cmake/Kernels.cmake holds
// the same list, with the compiler's flags.
#pragma once

#include <specconv/base.h>

// X(namespace, constant), narrowest first.
#if defined(__x86_64__)
#define SPECCONV_FOR_EACH_ISA(X) X(sse2, SC_ISA_SSE2) X(avx2, SC_ISA_AVX2) X(avx512, SC_ISA_AVX512)
#elif defined(__aarch64__)
#define SPECCONV_FOR_EACH_ISA(X) X(neon, SC_ISA_NEON)
#else
#define SPECCONV_FOR_EACH_ISA(X) X(scalar, SC_ISA_SCALAR)
#endif

// Likewise for the kernels of narrow.hpp. Only AVX-512 has their instruction.
#if defined(__x86_64__)
#define SPECCONV_FOR_EACH_NARROW_ISA(X) X(modelled_bf16, SC_ISA_SSE2) X(avx512_bf16, SC_ISA_AVX512)
#elif defined(__aarch64__)
#define SPECCONV_FOR_EACH_NARROW_ISA(X) X(modelled_bf16, SC_ISA_NEON)
#else
#define SPECCONV_FOR_EACH_NARROW_ISA(X)
#endif

// X(namespace, constant, its SC_FEATURE_VNNI) for those of int16.hpp. Without VNNI, AVX-512 has no
// spare unit for the additions.
#if defined(__x86_64__)
#define SPECCONV_FOR_EACH_INT16_ISA(X) \
  X(avx2_madd, SC_ISA_AVX2, 0)         \
  X(avx2_vnni, SC_ISA_AVX2, SC_FEATURE_VNNI) X(avx512_vnni, SC_ISA_AVX512, SC_FEATURE_VNNI)
#else
#define SPECCONV_FOR_EACH_INT16_ISA(X)
#endif

namespace specconv {

// So that other targets leave out the code that would call those kernels.
#define SPECCONV_NOTE_ISA(...) || true
inline constexpr bool kBuildsInt16 = false SPECCONV_FOR_EACH_INT16_ISA(SPECCONV_NOTE_ISA);
#undef SPECCONV_NOTE_ISA

#define SPECCONV_LIST_ISA(name, constant) constant,
inline constexpr sc_isa kBuiltIsas[] = {SPECCONV_FOR_EACH_ISA(SPECCONV_LIST_ISA)};
#undef SPECCONV_LIST_ISA

inline constexpr sc_isa kBaselineIsa = kBuiltIsas[0];

constexpr bool is_built(sc_isa isa) {
  bool found = false;
  for (const sc_isa built : kBuiltIsas) found = found || built == isa;
  return found;
}

}  // namespace specconv

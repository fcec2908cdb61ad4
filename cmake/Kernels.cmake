# Compiles the SIMD kernels once per instruction set, each in a namespace of its own.
# src/base/isa.hpp holds the same list of sets.

if(CMAKE_SIZEOF_VOID_P EQUAL 8 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(SPECCONV_ISAS sse2 avx2 avx512)
  set(SPECCONV_NARROW_ISAS modelled_bf16 avx512_bf16)
  set(SPECCONV_INT16_ISAS avx2_madd avx2_vnni avx512_vnni)
  set(SPECCONV_FLAGS_modelled_bf16 -mno-avx)
elseif(CMAKE_SIZEOF_VOID_P EQUAL 8 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(SPECCONV_ISAS neon)
  set(SPECCONV_NARROW_ISAS modelled_bf16)
else()
  set(SPECCONV_ISAS scalar)
endif()

set(SPECCONV_FLAGS_sse2 -mno-avx)
set(SPECCONV_FLAGS_avx2 -mavx2 -mfma -mno-avx512f)
set(SPECCONV_FLAGS_avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
set(SPECCONV_FLAGS_avx512_bf16 ${SPECCONV_FLAGS_avx512} -mavx512bf16)
set(SPECCONV_FLAGS_avx2_madd ${SPECCONV_FLAGS_avx2})
set(SPECCONV_FLAGS_avx2_vnni ${SPECCONV_FLAGS_avx2} -mavxvnni)
set(SPECCONV_FLAGS_avx512_vnni ${SPECCONV_FLAGS_avx512} -mavx512vnni)

# The sanitize preset uses this: with every check, the unrolled kernels take minutes a file.
set(SPECCONV_KERNEL_FLAGS "" CACHE STRING "Further compiler flags for the kernels, as a list")

function(specconv_add_kernels target list_of_isas)
  foreach(isa IN LISTS ${list_of_isas})
    set(objects ${target}_${isa})
    add_library(${objects} OBJECT ${ARGN})
    specconv_make_freestanding(${objects})
    target_compile_definitions(${objects} PRIVATE SPECCONV_ISA=${isa})
    target_compile_options(${objects} PRIVATE
      ${SPECCONV_FLAGS_${isa}} -ffp-contract=fast ${SPECCONV_KERNEL_FLAGS})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
endfunction()

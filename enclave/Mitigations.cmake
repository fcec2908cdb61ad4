# The SDK's mitigations for load value injection (CVE-2020-0551). LOAD puts a fence after each load,
# and CF only before returns and indirect branches. This sets:
#   lvi            the level
#   lvi_flags      for all code that goes into the enclave
#   lvi_libraries  the folder of the SDK's libraries that were built with them
#   trusted_core   the core's archive for the enclave
set(lvi ${SPECCONV_SGX_LVI})
if(NOT lvi AND SPECCONV_SGX_MODE STREQUAL "HW")
  set(lvi LOAD)
elseif(NOT lvi)
  set(lvi NONE)
endif()

set(lvi_flags -fcf-protection=none -fno-plt -mindirect-branch-register
  -mfunction-return=thunk-extern -Wa,-mlfence-before-ret=shl)
if(lvi STREQUAL "LOAD")
  list(APPEND lvi_flags -Wa,-mlfence-after-load=yes -Wa,-mlfence-before-indirect-branch=memory)
elseif(lvi STREQUAL "CF")
  list(APPEND lvi_flags -Wa,-mlfence-before-indirect-branch=all)
elseif(NOT lvi STREQUAL "NONE")
  message(FATAL_ERROR "SPECCONV_SGX_LVI is ${lvi} but must be LOAD, CF or NONE")
endif()
string(TOLOWER cve_2020_0551_${lvi} folder)
set(lvi_libraries ${sdk}/lib64/${folder})

if(NOT lvi STREQUAL "NONE")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} ${lvi_flags} -c -x c++ /dev/null -o ${made}/probe.o
    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed OR NOT EXISTS ${lvi_libraries}/libsgx_trts.a)
    set(needs "GCC, an assembler with -mlfence-before-ret, and ${lvi_libraries}")
    if(SPECCONV_SGX_LVI)
      message(FATAL_ERROR "SPECCONV_SGX_LVI=${lvi} needs ${needs}")
    endif()
    message(WARNING "The enclave has no mitigations for load value injection, which need ${needs}")
    set(lvi NONE)
  endif()
endif()

if(lvi STREQUAL "NONE")
  set(lvi_flags "")
  set(lvi_libraries "")
  set(trusted_core specconv_core)
else()
  # A second build, so that the fences slow no other program.
  include(ExternalProject)
  set(trusted_core ${made}/core-${lvi}/src/libspecconv_core.a)
  list(JOIN lvi_flags " " joined)
  ExternalProject_Add(specconv_mitigated_core
    SOURCE_DIR ${PROJECT_SOURCE_DIR} BINARY_DIR ${made}/core-${lvi}
    CMAKE_ARGS -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
               -DCMAKE_CXX_FLAGS=${joined} -DCMAKE_BUILD_TYPE=Release
               -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY  # only the SDK has the thunk
               -DSPECCONV_CLI=OFF -DSPECCONV_OPENMP=OFF
    BUILD_COMMAND ${CMAKE_COMMAND} --build . --target specconv_core
    BUILD_ALWAYS ON BUILD_BYPRODUCTS ${trusted_core} INSTALL_COMMAND "")
endif()

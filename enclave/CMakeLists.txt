set(SPECCONV_SGX_MODE SIM CACHE STRING "SIM for the SDK's simulation mode, or HW for SGX hardware")
set(SPECCONV_SGX_SIGNING_KEY "" CACHE FILEPATH "The RSA key that signs the enclave")
set(SPECCONV_SGX_LVI "" CACHE STRING
  "Mitigations for load value injection: LOAD, CF or NONE. Empty is the default for the mode")
set(SPECCONV_SGX_HEAP_MIB 256 CACHE STRING "The size of the enclave's heap")
if(NOT SPECCONV_SGX_HEAP_MIB MATCHES "^[1-9][0-9]*$")
  message(FATAL_ERROR "SPECCONV_SGX_HEAP_MIB is ${SPECCONV_SGX_HEAP_MIB} but must be a number of MiB")
endif()
find_program(SPECCONV_SGX_EDGER8R sgx_edger8r
  HINTS ${SGX_SDK} $ENV{SGX_SDK} PATHS /opt/intel/sgxsdk PATH_SUFFIXES bin/x64)
if(SGX_SDK AND NOT SPECCONV_SGX_EDGER8R)
  message(FATAL_ERROR "SGX_SDK is ${SGX_SDK}, which has no bin/x64/sgx_edger8r")
endif()
if(NOT SPECCONV_SGX_EDGER8R AND NOT SPECCONV_TESTS AND NOT SPECCONV_OWNER)
  message(STATUS "The enclave is left out: set SGX_SDK to the folder of Intel's SGX SDK")
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)

# For code that runs inside the enclave.
function(specconv_make_trusted target)
  specconv_make_freestanding(${target})
  target_compile_options(${target} PRIVATE -fstack-protector-strong -fvisibility=hidden)
endfunction()

file(GLOB format_sources CONFIGURE_DEPENDS formats/*.cpp)
add_library(specconv_enclave_formats STATIC ${format_sources})
specconv_make_trusted(specconv_enclave_formats)
target_include_directories(specconv_enclave_formats PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(specconv_enclave_formats PUBLIC specconv_core)

add_library(specconv_owner STATIC owner/array_packing.cpp owner/cipher.cpp
  owner/graph_records.cpp owner/npy.cpp owner/packing.cpp owner/pem.cpp owner/streams.cpp)
set_source_files_properties(owner/array_packing.cpp owner/graph_records.cpp owner/packing.cpp
  owner/pem.cpp PROPERTIES COMPILE_OPTIONS "${SPECCONV_QUICK_TO_COMPILE}")
target_link_libraries(specconv_owner PUBLIC specconv_enclave_formats specconv_io OpenSSL::Crypto)

# Unoptimised, since CLI11 takes longer to compile than the rest of the enclave.
function(specconv_add_enclave_program target main)
  add_executable(${target} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/programs/${main})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE specconv_owner CLI11::CLI11 ${ARGN})
endfunction()

specconv_add_enclave_program(specconv-owner owner_main.cpp specconv_commands)
target_sources(specconv-owner PRIVATE programs/array_files.cpp)
set_target_properties(specconv-owner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The two sides of the boundary are compiled against the SDK, and by the tests against a stand-in.
function(specconv_add_trusted_side target)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/trusted/*.cpp)
  add_library(${target} STATIC ${sources})
  specconv_make_trusted(${target})
  target_compile_definitions(${target} PUBLIC SPECCONV_SGX_HEAP_MIB=${SPECCONV_SGX_HEAP_MIB})
  target_link_libraries(${target} PUBLIC specconv_enclave_formats)
endfunction()

function(specconv_add_host_side target simulated)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/host/*.cpp)
  add_library(${target} STATIC ${sources})
  target_compile_definitions(${target} PRIVATE SPECCONV_SGX_SIMULATED=${simulated})
  target_link_libraries(${target} PUBLIC specconv_enclave_formats specconv_io Threads::Threads
    ${CMAKE_DL_LIBS})
endfunction()

if(SPECCONV_SGX_EDGER8R)
  include(Sdk.cmake)
endif()

# The real enclave and its host program, from Intel's SGX SDK.
file(REAL_PATH ${SPECCONV_SGX_EDGER8R} edger8r)
cmake_path(GET edger8r PARENT_PATH tools)
file(REAL_PATH ${tools}/../.. sdk)
if(SPECCONV_SGX_MODE STREQUAL "SIM")
  set(flavour _sim)
elseif(NOT SPECCONV_SGX_MODE STREQUAL "HW")
  message(FATAL_ERROR "SPECCONV_SGX_MODE is ${SPECCONV_SGX_MODE} but must be SIM or HW")
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(made ${CMAKE_CURRENT_BINARY_DIR})

add_custom_command(OUTPUT specconv_t.c specconv_t.h specconv_u.c specconv_u.h
  COMMAND ${edger8r} ${here}/specconv.edl DEPENDS specconv.edl)
foreach(side t u)
  add_library(specconv_bridge_${side} OBJECT specconv_${side}.c)
  target_include_directories(specconv_bridge_${side} SYSTEM PUBLIC ${made} ${sdk}/include)
  target_link_libraries(specconv_bridge_${side} PUBLIC specconv_core)
  target_compile_options(specconv_bridge_${side} PRIVATE -fPIC -w)
endforeach()
target_compile_options(specconv_bridge_t PRIVATE
  -nostdinc -isystem ${sdk}/include/tlibc -fstack-protector-strong)

# The core is the archive that every other program links, and no C++ runtime is needed.
specconv_add_trusted_side(specconv_trusted)
target_link_libraries(specconv_trusted PUBLIC specconv_bridge_t)
add_executable(specconv_enclave_image $<TARGET_OBJECTS:specconv_bridge_t>)
set_target_properties(specconv_enclave_image PROPERTIES LINK_DEPENDS ${here}/trusted/exports.lds)
target_link_directories(specconv_enclave_image PRIVATE ${sdk}/lib64)
set_target_properties(specconv_enclave_image PROPERTIES SKIP_BUILD_RPATH ON)
target_link_options(specconv_enclave_image PRIVATE -nostdlib -pie
  LINKER:-z,relro,-z,now,-z,noexecstack,--no-undefined,-Bstatic,-Bsymbolic,--gc-sections
  LINKER:--entry=enclave_entry,--export-dynamic,--defsym=__ImageBase=0
  LINKER:--version-script=${here}/trusted/exports.lds)
target_link_libraries(specconv_enclave_image PRIVATE
  specconv_trusted specconv_enclave_formats specconv_core
  -Wl,--whole-archive sgx_trts${flavour} -Wl,--no-whole-archive
  -Wl,--start-group sgx_tstdc sgx_tcrypto sgx_tservice${flavour} -Wl,--end-group)

# Sealed files follow the signing key, so one that protects anything must outlive the build folder.
set(key ${SPECCONV_SGX_SIGNING_KEY})
if(NOT key AND NOT flavour)
  message(FATAL_ERROR "Set SPECCONV_SGX_SIGNING_KEY to a key from `openssl genrsa -3 3072`")
elseif(NOT key)
  set(key ${made}/signing.pem)
  add_custom_command(OUTPUT ${key} COMMAND openssl genrsa -3 -out ${key} 3072)
endif()
math(EXPR heap_bytes "${SPECCONV_SGX_HEAP_MIB} << 20" OUTPUT_FORMAT HEXADECIMAL)
configure_file(trusted/config.xml config.xml @ONLY)
set(signed ${PROJECT_BINARY_DIR}/specconv-enclave.signed.so)
add_custom_command(OUTPUT ${signed}
  COMMAND ${tools}/sgx_sign sign -key ${key} -config ${made}/config.xml
          -enclave $<TARGET_FILE:specconv_enclave_image> -out ${signed}
  DEPENDS specconv_enclave_image ${key} ${made}/config.xml)
add_custom_target(specconv_enclave_signed DEPENDS ${signed})

specconv_add_host_side(specconv_sgx_host $<STREQUAL:${SPECCONV_SGX_MODE},SIM>)
target_link_libraries(specconv_sgx_host PUBLIC specconv_bridge_u)
if(flavour)
  # The first needs the second, and has no search path of its own.
  target_link_libraries(specconv_sgx_host PUBLIC ${sdk}/lib64/libsgx_urts_sim.so
    -Wl,--push-state,--no-as-needed ${sdk}/lib64/libsgx_uae_service_sim.so -Wl,--pop-state)
else()
  # The SDK's library is a stub, enough to link against. It gets no rpath, so that the platform
  # software's is the one that runs.
  target_link_options(specconv_sgx_host PUBLIC -L${sdk}/lib64)
  target_link_libraries(specconv_sgx_host PUBLIC sgx_urts)
endif()
add_dependencies(specconv_sgx_host specconv_enclave_signed)

specconv_add_enclave_program(specconv-enclave enclave_main.cpp specconv_sgx_host)
set_target_properties(specconv-enclave PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

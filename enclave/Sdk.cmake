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

# The image names its archives one by one, so that no code without the mitigations gets in. It needs
# no C++ runtime.
include(Mitigations.cmake)
specconv_add_trusted_side(specconv_trusted)
target_sources(specconv_trusted PRIVATE ${format_sources})
target_link_libraries(specconv_trusted PUBLIC specconv_bridge_t)
foreach(target specconv_trusted specconv_bridge_t)
  target_compile_options(${target} PRIVATE ${lvi_flags})
endforeach()
add_executable(specconv_enclave_image $<TARGET_OBJECTS:specconv_bridge_t>)
target_link_directories(specconv_enclave_image PRIVATE ${lvi_libraries} ${sdk}/lib64)
if(TARGET specconv_mitigated_core)
  add_dependencies(specconv_enclave_image specconv_mitigated_core)
endif()
set_target_properties(specconv_enclave_image PROPERTIES
  LINK_DEPENDS ${here}/trusted/exports.lds SKIP_BUILD_RPATH ON)
# A build id would be measured, and it depends on what is not, such as paths in debug information.
target_link_options(specconv_enclave_image PRIVATE -nostdlib -pie LINKER:--build-id=none
  LINKER:-z,relro,-z,now,-z,noexecstack,--no-undefined,-Bstatic,-Bsymbolic,--gc-sections
  LINKER:--entry=enclave_entry,--export-dynamic,--defsym=__ImageBase=0
  LINKER:--version-script=${here}/trusted/exports.lds)
target_link_libraries(specconv_enclave_image PRIVATE
  $<TARGET_FILE:specconv_trusted> ${trusted_core}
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
set(measured ${PROJECT_BINARY_DIR}/specconv-enclave.json)
add_custom_command(OUTPUT ${signed} ${measured}
  COMMAND ${tools}/sgx_sign sign -key ${key} -config ${made}/config.xml
          -enclave $<TARGET_FILE:specconv_enclave_image> -out ${signed} -dumpfile ${made}/dump.txt
  COMMAND ${CMAKE_COMMAND} -DDUMP=${made}/dump.txt -DMODE=${SPECCONV_SGX_MODE} -DLVI=${lvi}
          -DOUT=${measured} -P ${here}/Measurement.cmake
  DEPENDS specconv_enclave_image ${key} ${made}/config.xml Measurement.cmake)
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

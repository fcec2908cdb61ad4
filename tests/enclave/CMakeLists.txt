# Both sides of the boundary, on a stand-in for the SDK. With the SDK, the programs' test runs on the
# real enclave too.
foreach(header error report tcrypto trts tseal urts utils)
  file(CONFIGURE OUTPUT sgx_${header}.h CONTENT "#include \"sdk.hpp\"\n")
endforeach()
find_package(CLI11 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
add_library(sgx_stand_in STATIC stand_in/cryptography.cpp stand_in/platform.cpp)
target_include_directories(sgx_stand_in PUBLIC stand_in ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sgx_stand_in PUBLIC specconv_owner)

specconv_add_trusted_side(stand_in_trusted)
target_link_libraries(stand_in_trusted PUBLIC sgx_stand_in)
specconv_add_host_side(stand_in_host stand_in::platform.is_simulated)
target_link_libraries(stand_in_host PUBLIC stand_in_trusted)
specconv_add_enclave_program(stand_in_enclave enclave_main.cpp stand_in_host)

string(REPEAT 11 32 measurement)
string(REPEAT 22 32 signer)
file(CONFIGURE OUTPUT specconv-enclave.json
  CONTENT [[{"measurement": "@measurement@", "signer": "@signer@"}]])

# One library under both of Intel's names, in a folder that only the tests put on the search path.
set(dcap ${CMAKE_CURRENT_BINARY_DIR}/dcap)
add_library(stand_in_dcap MODULE stand_in/dcap.cpp)
target_include_directories(stand_in_dcap PRIVATE
  $<TARGET_PROPERTY:specconv_owner,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(stand_in_dcap PRIVATE OpenSSL::Crypto)
set_target_properties(stand_in_dcap PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${dcap})
file(MAKE_DIRECTORY ${dcap})
foreach(name ql quoteverify)
  file(CREATE_LINK libstand_in_dcap.so ${dcap}/libsgx_dcap_${name}.so.1 SYMBOLIC)
endforeach()

specconv_add_test(enclave_tests arrays_test.cpp boundary_test.cpp models_test.cpp)
target_link_libraries(enclave_tests PRIVATE stand_in_trusted)
target_compile_definitions(enclave_tests PRIVATE
  SPECCONV_STORED_FILES="${CMAKE_CURRENT_SOURCE_DIR}")

# The Python package has the verifier, and the answers that networks of arrays are compared with.
set(program_tests ${CMAKE_CURRENT_SOURCE_DIR}/test_programs.py)
if(SPECCONV_PYTHON)
  list(APPEND program_tests ${CMAKE_CURRENT_SOURCE_DIR}/test_arrays.py
    ${CMAKE_CURRENT_SOURCE_DIR}/test_attestation.py)
endif()
foreach(program stand_in_enclave specconv-enclave)
  if(SPECCONV_PYTEST AND TARGET ${program} AND NOT CMAKE_BUILD_TYPE STREQUAL "Sanitize")
    add_test(NAME Programs.${program} COMMAND ${CMAKE_COMMAND} -E env
      PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_BINARY_DIR}/python
      SPECCONV_OWNER=$<TARGET_FILE:specconv-owner> SPECCONV_DCAP=${dcap}
      SPECCONV_ENCLAVE=$<TARGET_FILE:${program}> SPECCONV_CLI=$<TARGET_FILE:specconv_cli>
      ${SPECCONV_PYTEST} -p no:cacheprovider ${program_tests})
    set_tests_properties(Programs.${program} PROPERTIES LABELS enclave)
  endif()
endforeach()

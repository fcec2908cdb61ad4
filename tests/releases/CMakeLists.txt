# The programs are frozen, so neither clang-tidy nor a later compiler's warnings may ask for an edit.
# Those that show a changed signature stay errors.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
set(signature_errors implicit-function-declaration incompatible-pointer-types int-conversion)
list(TRANSFORM signature_errors PREPEND -Werror=)
add_compile_options(-O0 -Wno-error "$<$<COMPILE_LANGUAGE:C>:${signature_errors}>")
set(CMAKE_CXX_STANDARD 17)

function(add_release_test name)
  add_test(NAME Releases.${release}.${name} COMMAND ${ARGN} WORKING_DIRECTORY ${folder})
  set_tests_properties(Releases.${release}.${name} PROPERTIES LABELS releases TIMEOUT 600
    ENVIRONMENT "OMP_WAIT_POLICY=passive;SPECCONV_TUNING_DIR=${CMAKE_CURRENT_BINARY_DIR}/tuning")
endfunction()

# The release's own headers test the ABI, and today's that its source still compiles.
function(add_release_program name library)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  foreach(program ${name}_abi ${name}_source)
    add_executable(release_${release}_${program} ${ARGN})
    target_link_libraries(release_${release}_${program} PRIVATE ${library})
    add_release_test(${program} release_${release}_${program})
  endforeach()
  target_include_directories(release_${release}_${name}_abi BEFORE PRIVATE ${folder}/include)
  target_compile_definitions(release_${release}_${name}_abi PRIVATE FROZEN_HEADERS)
endfunction()

# Further arguments are VARIABLE=VALUE.
function(add_release_pytest name)
  if(SPECCONV_PYTEST)
    add_release_test(${name} ${CMAKE_COMMAND} -E env PYTHONDONTWRITEBYTECODE=1 ${ARGN}
      ${SPECCONV_PYTEST} -p no:cacheprovider test_${name}.py)
  endif()
endfunction()

# Adds the tests that every release has. The calls that follow it are about this release too.
macro(begin_release name)
  set(release ${name})
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${release})
  add_release_test(unedited sha256sum --check --strict --quiet ../${release}.sha256)
  if(TARGET specconv_cli)
    add_release_pytest(command SPECCONV_CLI=$<TARGET_FILE:specconv_cli>)
  endif()
  if(TARGET specconv_python)
    add_release_pytest(python PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  endif()
  if(TARGET stand_in_enclave)
    add_release_pytest(enclave SPECCONV_CLI=$<TARGET_FILE:specconv_cli>
      SPECCONV_OWNER=$<TARGET_FILE:specconv-owner> SPECCONV_ENCLAVE=$<TARGET_FILE:stand_in_enclave>)
  endif()
endmacro()

begin_release(646a8e8)
add_release_program(conv specconv conv.c)
add_release_program(net specconv net.c)
add_release_program(lenet5 specconv lenet5.c)
add_release_program(wrapper specconv wrapper.cpp)
add_release_program(exported specconv exported.c stored/model.c)
if(TARGET specconv_cuda_simulated)
  add_release_program(cuda specconv_cuda_simulated cuda.c)
endif()

begin_release(7c533f0)
add_release_program(conv specconv conv.c)
add_release_program(net specconv net.c stored/model.c)
add_release_program(graph specconv graph.c)
if(TARGET specconv_loader)
  add_release_program(loader specconv_loader loader.c)
endif()

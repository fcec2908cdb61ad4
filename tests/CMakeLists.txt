set(SPECCONV_GTEST_SOURCE "" CACHE PATH "GoogleTest's sources, for a target without its library")
if(SPECCONV_GTEST_SOURCE)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  add_subdirectory(${SPECCONV_GTEST_SOURCE} googletest EXCLUDE_FROM_ALL)
  foreach(library gtest gtest_main)
    target_compile_options(${library} PRIVATE -O0 -w)
    if(NOT TARGET GTest::${library})
      add_library(GTest::${library} ALIAS ${library})
    endif()
  endforeach()
else()
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)

# Only support code is worth optimising: the tests take longer to compile than to run, and most of
# that is spent on these headers.
file(CONFIGURE OUTPUT nothing.cpp CONTENT "")
add_library(test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/nothing.cpp)
set_target_properties(test_headers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(test_headers PRIVATE -O0)
target_link_libraries(test_headers PRIVATE GTest::gtest)
target_precompile_headers(test_headers PRIVATE
  <gtest/gtest.h> <algorithm> <cmath> <functional> <map> <numeric> <random> <span>)

# A GoogleTest executable that may include the library's private headers. Its tests carry the
# name of their folder as a label, for `ctest -L`.
function(specconv_add_test target)
  add_executable(${target} ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE specconv GTest::gtest GTest::gtest_main)
  file(GLOB test_sources *_test.cpp)
  set_source_files_properties(${test_sources} PROPERTIES COMPILE_OPTIONS -O0)
  target_precompile_headers(${target} REUSE_FROM test_headers)
  set(support_sources ${ARGN})
  list(FILTER support_sources EXCLUDE REGEX "_test\\.cpp$")
  set_source_files_properties(${support_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME label)
  # Tests run side by side, where OpenMP's spinning threads would starve each other.
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    TEST_PREFIX "${label}."
    PROPERTIES LABELS ${label} TIMEOUT 600 ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

add_subdirectory(kernels)
add_subdirectory(conv)
add_subdirectory(graph)
add_subdirectory(engine)
add_subdirectory(net)
if(SPECCONV_CUDA)
  add_subdirectory(cuda)
endif()
if(SPECCONV_CLI)
  add_subdirectory(cli)
endif()
if(TARGET specconv_owner)
  add_subdirectory(enclave)
endif()
add_subdirectory(releases)
if(TARGET specconv_owner AND CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  add_subdirectory(fuzz)
endif()

if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  add_test(NAME Install.ExamplesBuildWithCMakeAndPkgConfig
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(Install.ExamplesBuildWithCMakeAndPkgConfig PROPERTIES LABELS install)
endif()

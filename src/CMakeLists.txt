include(${PROJECT_SOURCE_DIR}/cmake/Kernels.cmake)

function(specconv_make_library target)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    PRIVATE ${PROJECT_SOURCE_DIR}/src)
  if(SPECCONV_HOST)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
endfunction()

function(specconv_make_freestanding target)
  specconv_make_library(${target})
  target_compile_options(${target} PRIVATE
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-math-errno -U_FORTIFY_SOURCE)
  if(SPECCONV_ISAS STREQUAL "neon")
    # The helpers for atomics would ask the system what the CPU has.
    target_compile_options(${target} PRIVATE -mno-outline-atomics)
  endif()
endfunction()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS base/*.cpp conv/*.cpp graph/*.cpp ops/*.cpp
  passes/*.cpp engine/*.cpp net/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "/(narrow|int16)/")
add_library(specconv_core STATIC ${core_sources} kernels/int8.cpp kernels/int16.cpp
  kernels/narrow.cpp kernels/strided.cpp kernels/table.cpp kernels/typed.cpp)
add_library(specconv::core ALIAS specconv_core)
specconv_make_freestanding(specconv_core)
specconv_add_kernels(specconv_core SPECCONV_ISAS ${kernel_sources})
specconv_add_kernels(specconv_core SPECCONV_NARROW_ISAS kernels/narrow/table.cpp)
specconv_add_kernels(specconv_core SPECCONV_INT16_ISAS kernels/int16/table.cpp)
foreach(isa IN LISTS SPECCONV_INT16_ISAS)
  if(isa MATCHES vnni)
    target_sources(specconv_core_${isa} PRIVATE kernels/int8/products.cpp kernels/int8/table.cpp)
  endif()
endforeach()
# Or GCC makes no vectors of loops that compare real numbers.
set_source_files_properties(kernels/typed/table.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
set_source_files_properties(base/names.cpp PROPERTIES
  COMPILE_DEFINITIONS SPECCONV_VERSION="${PROJECT_VERSION}")

if(SPECCONV_HOST)
  file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS host/*.cpp compat/*.cpp)
  list(FILTER host_sources EXCLUDE REGEX "/threads_[a-z]+\\.cpp$")
  add_library(specconv STATIC ${host_sources})
  add_library(specconv::specconv ALIAS specconv)
  specconv_make_library(specconv)
  target_link_libraries(specconv PUBLIC specconv_core)
  if(SPECCONV_OPENMP)
    find_package(OpenMP COMPONENTS CXX)
  endif()
  if(SPECCONV_OPENMP AND OpenMP_CXX_FOUND)
    target_sources(specconv PRIVATE host/threads_openmp.cpp)
    target_link_libraries(specconv PRIVATE $<BUILD_INTERFACE:OpenMP::OpenMP_CXX>)
  else()
    target_sources(specconv PRIVATE host/threads_serial.cpp)
  endif()
endif()

if(SPECCONV_CLI OR SPECCONV_PYTHON OR SPECCONV_PROVIDER)
  add_subdirectory(io)
endif()
if(SPECCONV_CUDA)
  add_subdirectory(cuda)
endif()

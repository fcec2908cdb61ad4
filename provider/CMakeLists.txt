find_path(ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h NO_CACHE HINTS $ENV{SPECCONV_ONNXRUNTIME}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT ONNXRUNTIME_HEADERS)
  message(FATAL_ERROR "The provider needs the headers of ONNX Runtime 1.24 or later, which are in "
    "conda-forge's onnxruntime-cpp and in ONNX Runtime's own archives. Set the environment variable "
    "SPECCONV_ONNXRUNTIME to the folder that holds their include/.")
endif()

# Its threads are ONNX Runtime's. With the serial ones given here, the linker takes no OpenMP.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(specconv_provider MODULE ${sources} ${PROJECT_SOURCE_DIR}/src/host/threads_serial.cpp)
target_include_directories(specconv_provider SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(specconv_provider PRIVATE specconv::loader)
# It is never unloaded, since threads that have run it free their workspaces when they end.
target_link_options(specconv_provider PRIVATE LINKER:--as-needed LINKER:--no-undefined
  LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.lds)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${SPECCONV_QUICK_TO_COMPILE}")

# With links beside it, the package can be imported from the build: PYTHONPATH=<build>/python.
set(name onnxruntime_ep_specconv)
set(package ${PROJECT_BINARY_DIR}/python/${name})
set_target_properties(specconv_provider PROPERTIES
  OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
foreach(module IN ITEMS __init__.py __main__.py)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name}/${module} ${package}/${module} SYMBOLIC)
endforeach()

include(GNUInstallDirs)
install(TARGETS specconv_provider LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(TARGETS specconv_provider LIBRARY DESTINATION ${name} COMPONENT provider EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${name} COMPONENT provider EXCLUDE_FROM_ALL)

add_subdirectory(${PROJECT_SOURCE_DIR}/src/io ${PROJECT_BINARY_DIR}/src/io)
find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
add_executable(specconv_cli ${cli_sources})
set_target_properties(specconv_cli PROPERTIES
  OUTPUT_NAME specconv RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(specconv_cli PRIVATE specconv_io CLI11::CLI11)

# Only these four run for each image; the rest are slow to optimise, for no gain.
list(FILTER cli_sources EXCLUDE REGEX "/(augmentation|trainer|scoring|onnx_classifier)\\.cpp$")
set_source_files_properties(${cli_sources} PROPERTIES COMPILE_OPTIONS "${SPECCONV_QUICK_TO_COMPILE}")

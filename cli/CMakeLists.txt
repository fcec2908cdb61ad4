find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
set(command_sources ${cli_sources})
list(FILTER command_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(specconv_commands STATIC ${command_sources})
target_include_directories(specconv_commands INTERFACE .)
target_link_libraries(specconv_commands PUBLIC specconv_io)

add_executable(specconv_cli main.cpp)
set_target_properties(specconv_cli PROPERTIES
  OUTPUT_NAME specconv RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(specconv_cli PRIVATE specconv_commands CLI11::CLI11)

# Only these three run for each image; the rest are slow to optimise, for no gain.
list(FILTER cli_sources EXCLUDE REGEX "/(trainer|scoring|onnx_classifier)\\.cpp$")
set_source_files_properties(${cli_sources} PROPERTIES COMPILE_OPTIONS "${SPECCONV_QUICK_TO_COMPILE}")

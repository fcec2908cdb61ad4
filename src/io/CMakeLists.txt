find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(PROTOZERO_FOLDER protozero/pbf_reader.hpp REQUIRED)

# The built-in models are ordinary descriptions, compiled in as text.
file(GLOB models CONFIGURE_DEPENDS models/built_in/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${models})
foreach(model IN LISTS models)
  get_filename_component(name ${model} NAME_WE)
  file(READ ${model} text)
  string(APPEND model_entries "{\"${name}\", R\"json(${text})json\"},")
endforeach()
configure_file(models/built_in_models.cpp.in built_in_models.cpp @ONLY)

# Models' files are a library of their own, which is installed, and needs no image library.
file(GLOB loader_sources CONFIGURE_DEPENDS *.cpp models/*.cpp)
add_library(specconv_loader STATIC ${loader_sources} ${CMAKE_CURRENT_BINARY_DIR}/built_in_models.cpp)
add_library(specconv::loader ALIAS specconv_loader)
set_target_properties(specconv_loader PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(specconv_loader PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_include_directories(specconv_loader SYSTEM PRIVATE ${PROTOZERO_FOLDER})
# A wheel, which is built without the command, must not need fmt's shared library.
set(fmt $<IF:$<BOOL:${SPECCONV_CLI}>,fmt::fmt,fmt::fmt-header-only>)
target_link_libraries(specconv_loader PUBLIC specconv
  "$<BUILD_INTERFACE:${fmt};nlohmann_json::nlohmann_json;ZLIB::ZLIB>" "$<INSTALL_INTERFACE:-lfmt;-lz>")

if(SPECCONV_CLI)
  find_package(PNG REQUIRED)
  find_package(JPEG REQUIRED)
  find_package(GIF 5.1 REQUIRED)
  find_package(TIFF 4.5 REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(WEBP REQUIRED IMPORTED_TARGET GLOBAL libwebpdemux)
  pkg_check_modules(STB REQUIRED IMPORTED_TARGET GLOBAL stb)  # for BMP
  pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
  file(GLOB io_sources CONFIGURE_DEPENDS datasets/*.cpp images/*.cpp)
  add_library(specconv_io STATIC ${io_sources})
  target_link_libraries(specconv_io
    PUBLIC specconv_loader
    PRIVATE PNG::PNG JPEG::JPEG GIF::GIF TIFF::TIFF PkgConfig::WEBP PkgConfig::STB
      PkgConfig::UTF8PROC)
endif()

# These are slow to optimise, and never where the time goes.
set_source_files_properties(
  json.cpp training_record.cpp models/checkpoint.cpp models/classic.cpp models/description.cpp
  models/backbone.cpp models/conventions.cpp
  models/graph_draft.cpp models/graph_weights.cpp
  models/recipe.cpp models/graph.cpp models/onnx.cpp models/onnx_nodes.cpp models/onnx_node_writer.cpp
  models/onnx_writer.cpp models/safetensors.cpp datasets/folder_layout.cpp datasets/folder_parts.cpp
  PROPERTIES COMPILE_OPTIONS "${SPECCONV_QUICK_TO_COMPILE}")

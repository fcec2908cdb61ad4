find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(specconv_python NB_SUPPRESS_WARNINGS NOMINSIZE
                    arguments.cpp files.cpp graph.cpp model.cpp module.cpp noise.cpp
                    numpy_call.cpp plan.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(specconv_python PRIVATE specconv::loader)
set(package ${CMAKE_CURRENT_BINARY_DIR}/specconv)
set_target_properties(specconv_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
install(TARGETS specconv_python LIBRARY DESTINATION specconv COMPONENT python EXCLUDE_FROM_ALL)

# A module of its own, so that the rest imports without CUDA's libraries.
function(specconv_add_cuda_extension target back_end folder)
  nanobind_add_module(${target} NB_SUPPRESS_WARNINGS cuda_module.cpp)
  target_link_libraries(${target} PRIVATE ${back_end})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _cuda LIBRARY_OUTPUT_DIRECTORY ${folder} INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

if(SPECCONV_CUDA)
  specconv_add_cuda_extension(specconv_python_cuda specconv::cuda ${package})
  add_dependencies(specconv_python specconv_python_cuda)
  install(TARGETS specconv_python_cuda
          LIBRARY DESTINATION specconv COMPONENT python EXCLUDE_FROM_ALL)
endif()
if(SPECCONV_CUDA AND SPECCONV_TESTS)
  specconv_add_cuda_extension(specconv_python_simulated specconv_cuda_simulated
                              ${CMAKE_CURRENT_BINARY_DIR}/simulated_gpu)
  # Hides the simulated CUDA functions, or the real ones that PyTorch has loaded would replace them.
  target_link_options(specconv_python_simulated PRIVATE LINKER:--exclude-libs,ALL)
endif()

# Links beside the extension make this build folder importable: PYTHONPATH=<build>/python.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/specconv specconv/*.py)
file(MAKE_DIRECTORY ${package})
foreach(name IN LISTS modules ITEMS torch)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/specconv/${name} ${package}/${name} SYMBOLIC)
endforeach()
# And this lets torch.compile find the back end there, as it finds an installed package's.
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml back_end REGEX "^specconv = ")
string(REPLACE "\"" "" back_end "${back_end}")
file(WRITE ${package}.dist-info/METADATA "Name: specconv\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${package}.dist-info/entry_points.txt "[torch_dynamo_backends]\n${back_end}\n")

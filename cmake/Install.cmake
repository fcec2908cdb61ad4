# Installs the headers, the libraries, the command, a CMake package and pkg-config files.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(libraries specconv_core)
set_target_properties(specconv_core PROPERTIES EXPORT_NAME core)

function(specconv_install_pkg_config name description link_flags)
  file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/specconv.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

specconv_install_pkg_config(specconv-core "specconv's freestanding core" -lspecconv_core)

if(SPECCONV_HOST)
  list(APPEND libraries specconv)
  # The archive needs the C++ and OpenMP runtimes of the compiler that built it. They are named
  # outright, since a C project, or one with another compiler, would not find the same ones.
  set(runtimes ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(REMOVE_ITEM runtimes ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
  list(TRANSFORM runtimes PREPEND -l REGEX "^[^/-]")
  if(SPECCONV_OPENMP)
    foreach(name IN LISTS OpenMP_CXX_LIB_NAMES)
      if(name STREQUAL "omp")  # LLVM's lies where other compilers do not look
        list(APPEND runtimes ${OpenMP_omp_LIBRARY})
      else()
        list(APPEND runtimes -l${name})
      endif()
    endforeach()
  endif()
  foreach(runtime IN LISTS runtimes)
    target_link_libraries(specconv INTERFACE $<INSTALL_INTERFACE:${runtime}>)
  endforeach()
  list(JOIN runtimes " " runtimes)
  specconv_install_pkg_config(specconv "${PROJECT_DESCRIPTION}"
                              "-lspecconv -lspecconv_core ${runtimes}")
endif()

if(TARGET specconv_loader)
  list(APPEND libraries specconv_loader)
  set_target_properties(specconv_loader PROPERTIES EXPORT_NAME loader)
  specconv_install_pkg_config(specconv-loader "specconv's loader of ONNX files and checkpoints"
                              "-lspecconv_loader -lspecconv -lspecconv_core -lfmt -lz ${runtimes}")
endif()

set(dependencies "")
if(SPECCONV_CUDA)
  list(APPEND libraries specconv_cuda)
  set_target_properties(specconv_cuda PROPERTIES EXPORT_NAME cuda)
  # Only a project that links specconv::cuda needs it.
  set(dependencies "find_package(CUDAToolkit QUIET)\n")
endif()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(TARGETS ${libraries} EXPORT specconv INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET specconv_cli)
  install(TARGETS specconv_cli)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/specconv)
install(EXPORT specconv NAMESPACE specconv:: FILE specconv-targets.cmake DESTINATION ${package_folder})
file(WRITE ${PROJECT_BINARY_DIR}/specconv-config.cmake
  "${dependencies}include(\${CMAKE_CURRENT_LIST_DIR}/specconv-targets.cmake)\n")
write_basic_package_version_file(specconv-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/specconv-config.cmake
              ${PROJECT_BINARY_DIR}/specconv-config-version.cmake DESTINATION ${package_folder})

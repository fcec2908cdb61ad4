# A project of its own, built against an installed specconv.
cmake_minimum_required(VERSION 3.21)
project(edges LANGUAGES C)

find_package(specconv 0.1 REQUIRED)
add_executable(edges edges.c)
target_link_libraries(edges PRIVATE specconv::specconv)

# The loader is built with the command.
if(TARGET specconv::loader)
  add_executable(run_model run_model.c)
  target_link_libraries(run_model PRIVATE specconv::loader)
endif()

# A project of its own, built against an installed specconv. With the Cortex-M4 toolchain file it
# makes firmware for the MPS2 board, and otherwise an ordinary program.
cmake_minimum_required(VERSION 3.21)
project(digits LANGUAGES C)

set(MODEL "" CACHE FILEPATH "A file from `specconv convert --to c`")
set(ALGORITHM direct CACHE STRING "The --algorithm that `specconv convert` was given")
set(BUFFER_KIB 50 CACHE STRING "The static buffer, for the plan and its workspace")
set(RAM_KIB 64 CACHE STRING "All of the board's RAM, stack included")
if(NOT MODEL)
  message(FATAL_ERROR "Name a file from `specconv convert --to c` with -DMODEL=FILE")
endif()

find_package(specconv 0.1 REQUIRED)
add_executable(digits digits.c ${MODEL})
target_link_libraries(digits PRIVATE specconv::core)
string(TOUPPER ${ALGORITHM} algorithm)
target_compile_definitions(digits PRIVATE ALGORITHM=SC_ALGORITHM_${algorithm} BUFFER_KIB=${BUFFER_KIB})

if(CMAKE_SYSTEM_NAME STREQUAL "Generic")
  target_sources(digits PRIVATE board_mps2.c)
  # Or the compiler would turn the loop in memset into a call of memset.
  target_compile_options(digits PRIVATE -ffreestanding)
  target_link_options(digits PRIVATE -nostdlib LINKER:--gc-sections
    LINKER:--defsym=ram_kib=${RAM_KIB} LINKER:-T,${PROJECT_SOURCE_DIR}/mps2.ld)
  target_link_libraries(digits PRIVATE gcc)
else()
  target_sources(digits PRIVATE board_stdio.c)
endif()

# AddressSanitizer's runtime has the coverage hooks too, so the command still links.
foreach(library specconv_io specconv_loader specconv_enclave_formats specconv_owner)
  target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

add_executable(fuzz_parsers parsers.cpp)
target_link_libraries(fuzz_parsers PRIVATE specconv_io specconv_owner)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)

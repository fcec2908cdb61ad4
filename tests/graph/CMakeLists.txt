file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
specconv_add_test(graph_tests ${sources})

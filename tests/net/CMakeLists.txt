file(GLOB sources CONFIGURE_DEPENDS *.cpp)
specconv_add_test(net_tests ${sources})

find_package(GTest REQUIRED)
include(GoogleTest)

gradc_executable(gradc_builder_test SOURCES builder_test.cpp USES gradc_compiler GTest::gmock_main ${CMAKE_DL_LIBS})
gtest_discover_tests(gradc_builder_test DISCOVERY_MODE PRE_TEST)

find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(gradc_core_test core_test.cpp adaptive_threading_test.cpp)
target_link_libraries(gradc_core_test PRIVATE gradc_core_objects GTest::gmock_main)
gtest_discover_tests(gradc_core_test DISCOVERY_MODE PRE_TEST)

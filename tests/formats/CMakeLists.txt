find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(gradc_formats_test archive_test.cpp convert_test.cpp literal_test.cpp npy_test.cpp)
target_link_libraries(gradc_formats_test PRIVATE gradc_formats GTest::gmock_main)
gtest_discover_tests(gradc_formats_test DISCOVERY_MODE PRE_TEST)

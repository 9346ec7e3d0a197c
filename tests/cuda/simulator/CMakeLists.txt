find_package(GTest REQUIRED)
include(GoogleTest)

# Named as NVIDIA's driver is, so that LD_LIBRARY_PATH can put it in that one's place.
add_library(gradc_simulator SHARED access.cpp arithmetic.cpp collective.cpp conversion.cpp driver.cpp memory.cpp
                                   parse.cpp run.cpp)
set_target_properties(gradc_simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden
                                                 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda)
# It only runs where it was built. Its integers wrap, and its floats round after each operation, as a GPU's do.
target_compile_options(gradc_simulator PRIVATE -O2 -march=native -fwrapv -ffp-contract=off -fno-math-errno -Wno-psabi)

add_executable(gradc_simulator_test driver_test.cpp kernel_test.cpp)
target_link_libraries(gradc_simulator_test PRIVATE gradc_simulator GTest::gmock_main)
gtest_discover_tests(gradc_simulator_test DISCOVERY_MODE PRE_TEST)

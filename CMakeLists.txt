cmake_minimum_required(VERSION 3.25)
project(gradc VERSION 0.1.0 LANGUAGES C CXX)

option(GRADC_SANITIZE "Build the compiler and its tests with the address and undefined-behaviour sanitizers" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-sign-compare -Wno-missing-field-initializers)
# libstdc++ 12 warns of its own stable_sort under this compiler.
add_compile_options(-Wno-deprecated-declarations)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})

find_package(nlohmann_json REQUIRED)
find_package(Python3 REQUIRED)
include(cmake/Embed.cmake)
include(cmake/Layers.cmake)
configure_file(cmake/version.h.in version.h)
enable_testing()

add_subdirectory(runtime)
add_subdirectory(ir)
add_subdirectory(passes)
add_subdirectory(codegen)
add_subdirectory(compiler)
add_subdirectory(tests)
include(cmake/Install.cmake)

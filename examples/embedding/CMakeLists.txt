# Two programs that teach a network to multiply. They need an installed gradc.
cmake_minimum_required(VERSION 3.20)
project(embedding CXX Fortran)

find_package(gradc REQUIRED)
gradc_add_model(product product.json)

add_executable(from_cpp product.cpp)
target_compile_features(from_cpp PRIVATE cxx_std_20)
target_link_libraries(from_cpp PRIVATE product)

add_executable(from_fortran product.f90)
target_link_libraries(from_fortran PRIVATE product)

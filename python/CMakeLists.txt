# What `pip install` builds: the extension, and the command unless GRADC_COMMAND names one that is built already.
cmake_minimum_required(VERSION 3.25)
project(gradc_python LANGUAGES CXX)

set(GRADC_COMMAND "" CACHE FILEPATH "A gradc command to put in the package")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS native.cpp)
target_include_directories(_native PRIVATE ${root})
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_link_libraries(_native PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS _native DESTINATION gradc)

if(NOT GRADC_COMMAND)
  include(ExternalProject)
  ExternalProject_Add(command
    SOURCE_DIR ${root}
    BINARY_DIR command
    CONFIGURE_COMMAND ${CMAKE_COMMAND} -S <SOURCE_DIR> -B <BINARY_DIR> --preset default
    BUILD_COMMAND ${CMAKE_COMMAND} --build <BINARY_DIR> --target gradc
    BUILD_ALWAYS ON
    INSTALL_COMMAND "")
  set(GRADC_COMMAND ${PROJECT_BINARY_DIR}/command/bin/gradc)
endif()
install(PROGRAMS ${GRADC_COMMAND} DESTINATION gradc/bin RENAME gradc)

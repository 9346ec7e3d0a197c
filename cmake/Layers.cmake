# gradc_library and gradc_executable declare the targets that are built on MLIR. They share one precompiled header.

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

add_library(gradc_mlir INTERFACE)
target_include_directories(gradc_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(gradc_mlir INTERFACE MLIR LLVM)
# ccache can only reuse a precompiled header that has no timestamp.
target_compile_options(gradc_mlir INTERFACE "SHELL:-Xclang -fno-pch-timestamp" -fPIC)
if(GRADC_SANITIZE)
  target_compile_options(gradc_mlir INTERFACE -g1 -fsanitize=address,undefined -fno-sanitize=vptr
                                              -fno-sanitize-recover=all)
  target_link_options(gradc_mlir INTERFACE -fsanitize=address,undefined)
  # Debian's LLVM is not instrumented, so its allocators must not be poisoned from our side of the headers.
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/sanitizer_options.c CONTENT
       [[const char *__asan_default_options(void) { return "allow_user_poisoning=0"; }]])
  add_library(gradc_sanitizer_options OBJECT ${PROJECT_BINARY_DIR}/sanitizer_options.c)
  target_link_libraries(gradc_mlir INTERFACE gradc_sanitizer_options $<TARGET_OBJECTS:gradc_sanitizer_options>)
endif()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(gradc_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(gradc_precompiled PRIVATE gradc_mlir)
target_precompile_headers(gradc_precompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)

function(_gradc_use_mlir name)
  target_link_libraries(${name} PUBLIC gradc_mlir ${ARGN})
  target_precompile_headers(${name} REUSE_FROM gradc_precompiled)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endfunction()
set_target_properties(gradc_precompiled PROPERTIES POSITION_INDEPENDENT_CODE OFF)

# gradc_library(NAME SOURCES file... [USES target...])
function(gradc_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  set_property(GLOBAL APPEND PROPERTY GRADC_LAYERS ${name})
  _gradc_use_mlir(${name} ${ARG_USES})
endfunction()

# gradc_executable(NAME SOURCES file... [USES target...])
function(gradc_executable name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  _gradc_use_mlir(${name} ${ARG_USES})
endfunction()

# Each fuzzer is built twice. gradc_replay_KIND links the libraries as they are, and replays kept inputs in the tests.
# gradc_fuzz_KIND, for `make fuzz`, has instrumented copies of the readers, which the linker takes before the libraries.
set(sanitizers -fsanitize=fuzzer,address,undefined)
set(instrumented ${sanitizers} -fno-sanitize=vptr -fno-sanitize-recover=all -g1)

add_library(gradc_fuzzer OBJECT fuzzer.cpp)
add_executable(gradc_replay_arrays arrays.cpp)
gradc_executable(gradc_replay_graphs SOURCES graphs.cpp)
target_link_libraries(gradc_replay_arrays PRIVATE gradc_fuzzer gradc_runner_options gradc_formats -fsanitize=fuzzer)
target_link_libraries(gradc_replay_graphs PRIVATE gradc_fuzzer gradc_compiler -fsanitize=fuzzer)

file(GLOB array_readers ${PROJECT_SOURCE_DIR}/runtime/formats/*.cpp)
add_library(gradc_fuzzed_formats OBJECT EXCLUDE_FROM_ALL ${array_readers})
target_compile_options(gradc_fuzzed_formats PUBLIC ${instrumented})
target_link_libraries(gradc_fuzzed_formats INTERFACE gradc_formats ${sanitizers})

add_executable(gradc_fuzz_arrays EXCLUDE_FROM_ALL arrays.cpp ${PROJECT_SOURCE_DIR}/runtime/runner/check/comparison.cpp
                                                  ${PROJECT_SOURCE_DIR}/runtime/runner/check/golden.cpp)
target_link_libraries(gradc_fuzz_arrays PRIVATE gradc_fuzzer gradc_fuzzed_formats gradc_runner_options)

file(GLOB_RECURSE graph_readers ${PROJECT_SOURCE_DIR}/compiler/import/json/*.cpp ${PROJECT_SOURCE_DIR}/compiler/import/onnx/*.cpp)
list(APPEND graph_readers ${PROJECT_SOURCE_DIR}/compiler/import/mlir/dump.cpp ${PROJECT_SOURCE_DIR}/ir/graph/verifiers.cpp)
add_executable(gradc_fuzz_graphs EXCLUDE_FROM_ALL graphs.cpp ${graph_readers})
target_precompile_headers(gradc_fuzz_graphs PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
target_link_libraries(gradc_fuzz_graphs PRIVATE gradc_fuzzer gradc_fuzzed_formats gradc_compiler)

add_executable(gradc_replay_library library.cpp)
target_link_libraries(gradc_replay_library PRIVATE gradc_fuzzer gradc_core_objects -fsanitize=fuzzer)
set(core_readers ../formats/json_scanner.cpp load.cpp message.cpp state.cpp)
list(TRANSFORM core_readers PREPEND ${PROJECT_SOURCE_DIR}/runtime/core/)
add_executable(gradc_fuzz_library EXCLUDE_FROM_ALL library.cpp ${core_readers})
target_compile_options(gradc_fuzz_library PRIVATE ${instrumented})
target_link_libraries(gradc_fuzz_library PRIVATE gradc_fuzzer gradc_core_objects ${sanitizers})

# Otherwise clang-tidy would check each reader twice.
set_target_properties(gradc_fuzzed_formats gradc_fuzz_arrays gradc_fuzz_graphs gradc_fuzz_library
                      PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

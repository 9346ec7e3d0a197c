find_package(CLI11 REQUIRED)
add_subdirectory(import/json)
add_subdirectory(import/onnx)

gradc_sources(sources bindings driver import import/mlir)
gradc_library(gradc_compiler SOURCES ${sources}
              USES gradc_json gradc_onnx gradc_passes gradc_codegen gradc_cuda gradc_llvm gradc_formats)
gradc_embed(gradc_compiler gradc_runner_object ${PROJECT_BINARY_DIR}/runtime/runner.o gradc_runner)
gradc_embed(gradc_compiler gradc_mpi_source ${PROJECT_SOURCE_DIR}/runtime/mpi/ranks.c gradc_runner)
gradc_embed(gradc_compiler gradc_mpi_header ${PROJECT_SOURCE_DIR}/runtime/mpi/abi.h gradc_runner)
add_subdirectory(inspect)

gradc_executable(gradc SOURCES cli/against.cpp cli/main.cpp USES gradc_inspect CLI11::CLI11)
gradc_executable(gradc-opt SOURCES cli/opt.cpp USES gradc_passes)

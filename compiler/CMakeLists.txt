find_package(CLI11 REQUIRED)
add_subdirectory(json)
add_subdirectory(onnx)

gradc_sources(sources . output)
gradc_library(gradc_compiler SOURCES ${sources}
              USES gradc_json gradc_onnx gradc_passes gradc_codegen gradc_cuda gradc_machine gradc_formats)
gradc_embed(gradc_compiler gradc_shell_object ${PROJECT_BINARY_DIR}/runtime/shell.o gradc_shell)
gradc_embed(gradc_compiler gradc_mpi_source ${PROJECT_SOURCE_DIR}/runtime/mpi/ranks.c gradc_shell)
gradc_embed(gradc_compiler gradc_mpi_header ${PROJECT_SOURCE_DIR}/runtime/mpi/abi.h gradc_shell)
add_subdirectory(inspect)

gradc_executable(gradc SOURCES cli/against.cpp cli/main.cpp USES gradc_inspect CLI11::CLI11)
gradc_executable(gradc-opt SOURCES cli/opt.cpp USES gradc_passes)

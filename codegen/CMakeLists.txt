add_subdirectory(machine)

gradc_sources(sources . cpu maths)
gradc_library(gradc_codegen SOURCES ${sources} USES gradc_ir)

gradc_sources(sources cuda)
gradc_library(gradc_cuda SOURCES ${sources} USES gradc_codegen gradc_machine)

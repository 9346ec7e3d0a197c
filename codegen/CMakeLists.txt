add_subdirectory(target)
add_subdirectory(llvm)

gradc_sources(sources common cpu math)
gradc_library(gradc_codegen SOURCES ${sources} USES gradc_target)

gradc_sources(sources cuda)
gradc_library(gradc_cuda SOURCES ${sources} USES gradc_codegen gradc_llvm)

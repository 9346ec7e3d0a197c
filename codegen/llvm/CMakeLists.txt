gradc_library(gradc_llvm SOURCES backend.cpp descriptor.cpp features.cpp machine.cpp translate.cpp
              USES gradc_codegen)
get_property(cores GLOBAL PROPERTY GRADC_CORES)
foreach(core ${cores})
  gradc_embed(gradc_llvm gradc_${core} ${PROJECT_BINARY_DIR}/runtime/${core}.bc gradc_core)
endforeach()

gradc_library(gradc_machine SOURCES descriptor.cpp features.cpp llvm.cpp machine.cpp translate.cpp
              USES gradc_codegen gradc_ir gradc_passes)
get_property(cores GLOBAL PROPERTY GRADC_CORES)
foreach(core ${cores})
  gradc_embed(gradc_machine gradc_${core} ${PROJECT_BINARY_DIR}/runtime/${core}.bc gradc_core)
endforeach()

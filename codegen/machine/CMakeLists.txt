gradc_library(gradc_target SOURCES ../target.cpp)

gradc_library(gradc_machine SOURCES descriptor.cpp features.cpp llvm.cpp machine.cpp translate.cpp
              USES gradc_target gradc_ir gradc_passes)
foreach(architecture x86_64 aarch64)
  foreach(device cpu cuda)
    gradc_embed(gradc_machine gradc_${device}_${architecture} ${PROJECT_BINARY_DIR}/runtime/${device}.${architecture}.bc
                gradc_core)
  endforeach()
endforeach()

add_subdirectory(machine)
add_subdirectory(maths)

gradc_library(gradc_codegen USES gradc_element SOURCES
  nest.cpp
  cpu/builder.cpp
  cpu/contraction.cpp
  cpu/emit.cpp
  cpu/kernel.cpp
  cpu/point.cpp
  cpu/rows.cpp
  cpu/tiling.cpp
)

add_subdirectory(machine)
add_subdirectory(maths)

gradc_library(gradc_codegen USES gradc_element SOURCES
  builder.cpp
  functions.cpp
  nest.cpp
  point.cpp
  row.cpp
  sequencer.cpp
  cpu/contraction.cpp
  cpu/emit.cpp
  cpu/kernel.cpp
  cpu/lanes.cpp
  cpu/operands.cpp
  cpu/probes.cpp
  cpu/row_plan.cpp
  cpu/rows.cpp
  cpu/tiling.cpp
  cpu/turning.cpp
)

gradc_library(gradc_cuda USES gradc_codegen gradc_machine SOURCES
  cuda/contraction.cpp
  cuda/emit.cpp
  cuda/launches.cpp
  cuda/ptx.cpp
  cuda/rows.cpp
  cuda/schedule.cpp
  cuda/tensor_cores.cpp
  cuda/transpose.cpp
)

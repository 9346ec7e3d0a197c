gradc_library(gradc_passes USES gradc_ir SOURCES
  autodiff/batch.cpp
  autodiff/jacobian.cpp
  autodiff/loops.cpp
  autodiff/reverse.cpp
  autodiff/samples.cpp
  arena.cpp
  debug/non_finite.cpp
  debug/values.cpp
  decompose.cpp
  fusion/clusters.cpp
  fusion/fuse.cpp
  fusion/roots.cpp
  fusion/run_order.cpp
  layout.cpp
  memory.cpp
  pipeline.cpp
  prepare.cpp
  rewrite.cpp
  rows.cpp
  simplify.cpp
  split.cpp
  tile.cpp
  winograd.cpp
)
target_sources(gradc_passes PRIVATE debug/widen.cpp)

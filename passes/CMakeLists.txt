gradc_library(gradc_passes USES gradc_ir SOURCES
  autodiff/batch.cpp
  autodiff/jacobian.cpp
  autodiff/loops.cpp
  autodiff/reverse.cpp
  autodiff/samples.cpp
  decompose.cpp
  fusion/clusters.cpp
  fusion/fuse.cpp
  fusion/roots.cpp
  fusion/run_order.cpp
  layout.cpp
  memory.cpp
  pipeline.cpp
  rewrite.cpp
  simplify.cpp
  split.cpp
)

# The passes link this, and nothing else of codegen.
gradc_sources(sources .)
gradc_library(gradc_target SOURCES ${sources} USES gradc_ir)

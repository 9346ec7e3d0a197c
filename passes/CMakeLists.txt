gradc_sources(sources . autodiff fusion graph instrument layout memory schedule training)
gradc_library(gradc_passes SOURCES ${sources} USES gradc_target)

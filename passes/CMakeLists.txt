gradc_sources(sources . autodiff debug fusion layout memory training)
gradc_library(gradc_passes SOURCES ${sources} USES gradc_ir)

gradc_library(gradc_element SOURCES ../element.cpp functions.cpp lanes.cpp USES gradc_ir)

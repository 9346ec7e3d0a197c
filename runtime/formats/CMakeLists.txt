# Tensor files and literals. The compiler and the executable's runner both read them.
add_compile_options(-O2 -ffunction-sections -fdata-sections)
find_library(GRADC_MINIZIP libminizip.a REQUIRED)
find_library(GRADC_ZLIB libz.a REQUIRED)

gradc_sources(sources .)
add_library(gradc_formats STATIC ${sources})
set_source_files_properties(json_scanner.cpp spelling.cpp PROPERTIES COMPILE_OPTIONS -Oz)
target_link_libraries(gradc_formats PRIVATE nlohmann_json::nlohmann_json ${GRADC_MINIZIP} ${GRADC_ZLIB})

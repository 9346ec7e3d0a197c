# Tensor files and literals. The compiler and the executable's runner both read them.
add_compile_options(-O2 -ffunction-sections -fdata-sections)
find_library(GRADC_MINIZIP libminizip.a REQUIRED)
find_library(GRADC_ZLIB libz.a REQUIRED)

add_library(gradc_formats STATIC archive.cpp array.cpp convert.cpp file.cpp guard.cpp literal.cpp npy.cpp npz.cpp
                                 safetensors.cpp state_dict.cpp zip.cpp)
target_link_libraries(gradc_formats PRIVATE nlohmann_json::nlohmann_json ${GRADC_MINIZIP} ${GRADC_ZLIB})

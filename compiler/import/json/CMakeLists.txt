file(GLOB_RECURSE library_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ir/ops/*.h)
add_custom_command(
  OUTPUT signatures.cpp
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate_registry.py signatures.cpp ${PROJECT_SOURCE_DIR}
          ${library_headers}
  DEPENDS generate_registry.py ${library_headers}
)

gradc_library(gradc_json
  SOURCES dependencies.cpp field.cpp graph_file.cpp node_order.cpp parse.cpp reference.cpp registry.cpp weights.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/signatures.cpp
  USES gradc_ir gradc_formats nlohmann_json::nlohmann_json
)

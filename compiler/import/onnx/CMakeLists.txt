find_package(Protobuf REQUIRED)
find_file(ONNX_PROTO onnx/onnx.proto REQUIRED)
cmake_path(GET ONNX_PROTO PARENT_PATH onnx_folder)
add_custom_command(
  OUTPUT onnx.pb.cc onnx.pb.h additions.pb.cc additions.pb.h
  COMMAND protobuf::protoc --cpp_out=. -I${onnx_folder} -I${CMAKE_CURRENT_SOURCE_DIR} onnx.proto additions.proto
  DEPENDS ${ONNX_PROTO} additions.proto
)
add_library(gradc_onnx_messages STATIC onnx.pb.cc additions.pb.cc)
target_include_directories(gradc_onnx_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(gradc_onnx_messages PRIVATE -w)
target_link_libraries(gradc_onnx_messages PUBLIC protobuf::libprotobuf-lite)

gradc_sources(sources . ops)
gradc_library(gradc_onnx SOURCES ${sources} USES gradc_json gradc_onnx_messages)

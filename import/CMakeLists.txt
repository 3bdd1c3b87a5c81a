file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_library(dlc_import STATIC ${sources})

find_program(DLC_PROTOC protoc-c REQUIRED)
set(messages ${CMAKE_CURRENT_BINARY_DIR}/onnx.pb-c)
add_custom_command(
  OUTPUT ${messages}.c ${messages}.h
  COMMAND ${DLC_PROTOC} -I${CMAKE_CURRENT_SOURCE_DIR}/onnx --c_out=${CMAKE_CURRENT_BINARY_DIR} onnx.proto
  DEPENDS onnx/onnx.proto
  VERBATIM)
target_sources(dlc_import PRIVATE ${messages}.c ${messages}.h)
target_include_directories(dlc_import PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

dlc_find_archives(archives protobuf-c z)
target_link_libraries(dlc_import PUBLIC dlc_frontend dlc_passes ${archives})
file(GLOB rules CONFIGURE_DEPENDS graph/*.dl pt2/*.dl onnx/*.dl)
dlc_embed(dlc_import rule_files ${rules})
file(GLOB templates CONFIGURE_DEPENDS hub/programs/*.dl.in)
dlc_embed(dlc_import template_files ${templates})

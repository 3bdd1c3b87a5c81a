# What the compiler and the runtime both use. It is compiled once, and the runtime's archive holds the same objects.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(dlc_common_objects OBJECT ${sources})
target_compile_options(dlc_common_objects PRIVATE ${DLC_RUNTIME_FLAGS})
dlc_optimize_for_size(base/command_line.c base/file.c bytes/file_set.c weights/base.c weights/hub.c weights/matching.c
  weights/mismatches.c weights/names.c weights/new_header.c weights/partial_summary.c weights/prefix_advice.c
  weights/published.c weights/safetensors.c weights/weight_files.c)

add_library(dlc_common STATIC $<TARGET_OBJECTS:dlc_common_objects>)
dlc_find_archives(archives jansson xxhash utf8proc)
target_link_libraries(dlc_common PUBLIC ${archives} m)

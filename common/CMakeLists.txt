# What the compiler and the runtime both use. It is compiled once, and the runtime's archive holds the same objects.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(dlc_common_objects OBJECT ${sources})
target_compile_options(dlc_common_objects PRIVATE ${DLC_RUNTIME_FLAGS})

add_library(dlc_common STATIC $<TARGET_OBJECTS:dlc_common_objects>)
dlc_find_archives(archives jansson xxhash utf8proc)
target_link_libraries(dlc_common PUBLIC ${archives} m)

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_library(dlc_import STATIC ${sources})
target_link_libraries(dlc_import PUBLIC dlc_support dlc_common)

find_package(BISON 3.8 REQUIRED)
find_package(FLEX REQUIRED)
bison_target(parser syntax/parser.y ${CMAKE_CURRENT_BINARY_DIR}/parser.c COMPILE_FLAGS "-Wall -Werror"
             DEFINES_FILE ${CMAKE_CURRENT_BINARY_DIR}/parser.h)
flex_target(scanner syntax/scanner.l ${CMAKE_CURRENT_BINARY_DIR}/scanner.c)
add_flex_bison_dependency(scanner parser)

dlc_library(dlc_frontend . assemble evaluator primitives readers slips sources syntax tokenizer)
target_sources(dlc_frontend PRIVATE ${BISON_parser_OUTPUTS} ${FLEX_scanner_OUTPUTS})
dlc_find_archives(archives pcre2-8)
target_link_libraries(dlc_frontend PUBLIC dlc_ir ${archives})

file(GLOB library CONFIGURE_DEPENDS std/*.dl)
dlc_embed(dlc_frontend std_files ${library})
file(GLOB models CONFIGURE_DEPENDS models/*.dl)
dlc_embed(dlc_frontend model_files ${models})

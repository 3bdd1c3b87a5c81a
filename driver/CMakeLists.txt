file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(dlc ${sources})
set_target_properties(dlc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(dlc PRIVATE DLC_VERSION="${PROJECT_VERSION}" DLC_HAVE_MPI=$<BOOL:${DLC_HAVE_MPI}>)
target_link_libraries(dlc PRIVATE dlc_frontend dlc_import dlc_cuda dlc_codegen dlc_passes)
target_link_options(dlc PRIVATE -no-pie LINKER:--gc-sections) # LLVM has many addresses to relocate at start-up
dlc_embed(dlc report_files report.css)
dlc_embed(dlc library_files library_header.in ../common/abi/dlc_api.h)

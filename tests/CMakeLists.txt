dlc_library(dlc_oracle oracle)
target_link_libraries(dlc_oracle PUBLIC dlc_ir)

# Each tests/unit/NAME_test.c is a program, built as tests/NAME_test and run by tests/unit/test_units.py.
# Each tests/tools/NAME.c is one that other tests use, built as tests/NAME.
file(GLOB sources CONFIGURE_DEPENDS unit/*_test.c tools/*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE dlc_oracle dlc_frontend dlc_cuda dlc_llvm dlc_passes dlc_runtime)
  target_link_options(${name} PRIVATE LINKER:--as-needed)
endforeach()

add_library(slow_disk MODULE preload/slow_disk.c)
target_compile_options(slow_disk PRIVATE -fno-sanitize=all) # it is called before the sanitizers have started
target_link_options(slow_disk PRIVATE -fno-sanitize=all)

add_subdirectory(fuzz)

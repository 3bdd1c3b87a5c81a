# With a minimum of 3.25, Debian 12's CMake demands a library that the CUDA 13 toolkit no longer has.
cmake_minimum_required(VERSION 3.24...3.25)
project(dlc VERSION 0.1.0 DESCRIPTION "A compiler from a model language to a training executable" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE -O2)
set(CMAKE_C_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
option(DLC_SANITIZE "Build dlc, its runtime and the tests with ASan and UBSan" OFF)
option(DLC_CUDA "Build the CUDA back end if the CUDA 13 toolkit is found" ON)

add_compile_options(-Wall -Wextra -Werror -ffp-contract=off -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})
if(DLC_SANITIZE)
  set(DLC_SANITIZER_FLAGS -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${DLC_SANITIZER_FLAGS} -O1 -g1 -fno-omit-frame-pointer)
  add_link_options(${DLC_SANITIZER_FLAGS})
endif()

include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=gold DLC_HAVE_GOLD) # it links LLVM in half the time
if(DLC_HAVE_GOLD AND NOT DLC_FUZZ) # and warns of every symbol of clang's sanitizers
  add_link_options(-fuse-ld=gold)
endif()

# Only the toolkit's headers are needed to build. Its libraries are opened when they are used.
if(DLC_CUDA)
  find_package(CUDAToolkit 13 QUIET)
endif()
if(DLC_CUDA AND CUDAToolkit_FOUND)
  set(DLC_HAVE_CUDA ON)
elseif(NOT DLC_RUNTIME_ONLY) # that build is told by the one that starts it
  set(DLC_HAVE_CUDA OFF)
endif()
message(STATUS "CUDA back end: ${DLC_HAVE_CUDA}")

include(cmake/Embed.cmake)

# A static library of every C file in the given folders.
function(dlc_library name)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
endfunction()

# Sets a variable to the paths of the named static libraries.
function(dlc_find_archives variable)
  foreach(name IN LISTS ARGN)
    find_library(DLC_STATIC_${name} lib${name}.a REQUIRED)
    list(APPEND paths ${DLC_STATIC_${name}})
  endforeach()
  set(${variable} ${paths} PARENT_SCOPE)
endfunction()

# For code that executables contain: they keep only the functions that they use, and export none.
set(DLC_RUNTIME_FLAGS -ffunction-sections -fdata-sections -fvisibility=hidden)
if(NOT DLC_SANITIZE) # only the sanitizers' reports unwind the stack
  list(APPEND DLC_RUNTIME_FLAGS -fno-asynchronous-unwind-tables -fno-unwind-tables)
endif()

# Compiles for size the files that match the patterns. They must have no loop over a tensor's elements or a file's rows.
function(dlc_optimize_for_size)
  if(NOT DLC_SANITIZE)
    file(GLOB sources ${ARGN})
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -Os)
  endif()
endfunction()

add_subdirectory(common)
dlc_library(dlc_support support)
dlc_library(dlc_ir ir ir/size)
target_link_libraries(dlc_ir PUBLIC dlc_support dlc_common)

add_subdirectory(runtime)
if(DLC_RUNTIME_ONLY) # as in the build that cmake/Aarch64Runtime.cmake starts
  return()
endif()
include(cmake/Aarch64Runtime.cmake)
foreach(part frontend import passes codegen codegen/cuda driver tests/gpusim tests packaging)
  add_subdirectory(${part})
endforeach()

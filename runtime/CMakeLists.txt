# What every executable contains. Its `main` is a member of its own, so a program that has one never pulls it in.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
if(NOT DLC_HAVE_CUDA)
  list(FILTER sources EXCLUDE REGEX "/runtime/cuda/([a-z]+/)?[^/]*$")
endif()
# Open MPI is opened at run time, so only its header is needed, and that is the same for every 64-bit target.
find_path(DLC_MPI_INCLUDE_DIR mpi_portable_platform.h
  PATHS /usr/lib/*/openmpi/include /usr/include/openmpi-* NO_CMAKE_FIND_ROOT_PATH)
if(DLC_MPI_INCLUDE_DIR)
  set(DLC_HAVE_MPI ON CACHE INTERNAL "")
else()
  set(DLC_HAVE_MPI OFF CACHE INTERNAL "")
  list(FILTER sources EXCLUDE REGEX "/runtime/mpi/[^/]*$")
endif()
add_library(dlc_runtime STATIC ${sources} $<TARGET_OBJECTS:dlc_common_objects>)
target_compile_definitions(dlc_runtime PUBLIC DLC_HAVE_MPI=$<BOOL:${DLC_HAVE_MPI}>)
if(DLC_HAVE_MPI)
  target_include_directories(dlc_runtime SYSTEM PRIVATE ${DLC_MPI_INCLUDE_DIR})
endif()
target_compile_options(dlc_runtime PRIVATE ${DLC_RUNTIME_FLAGS})
dlc_optimize_for_size(checkpoint/meanings.c commands/*.c commands/fit/*.c commands/generate/prompts.c job/arguments.c
  job/batch_sizes.c job/faulty_row.c job/job.c job/outputs.c job/ranks.c job/usage.c memory/available.c
  memory/plan.c observe/profile.c planning/*.c run/*.c scores/report.c session/session.c terminal/*.c)
dlc_optimize_for_size(data/loading/column_order.c data/formats/csv/table_layout.c data/options/options.c
  data/storage/origins.c data/formats/shards.c data/formats/parquet/columns.c data/formats/parquet/parquet.c
  data/formats/parquet/schema.c text/chat/parser.c)
if(NOT DLC_SANITIZE) # only at this level does gcc 12 make vector code of loops of any length
  set_source_files_properties(data/values/conversion.c PROPERTIES COMPILE_OPTIONS -O3)
endif()
target_compile_definitions(dlc_runtime PRIVATE DLC_HAVE_CUDA=$<BOOL:${DLC_HAVE_CUDA}>)
if(DLC_HAVE_CUDA)
  target_include_directories(dlc_runtime SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

# By what brings them into an executable, which then has their notices too: see commands/notices.c.
set(for_images jpeg png16 expat yajl_s yaml)
set(for_all minizip z zstd jansson xxhash utf8proc)
set(for_patterns pcre2-8)
include(../cmake/Licenses.cmake)
dlc_add_notices(dlc_runtime dlc_common_notices LIBRARIES ${for_all} uthash)
dlc_add_notices(dlc_runtime dlc_image_notices LIBRARIES ${for_images})
dlc_add_notices(dlc_runtime dlc_pattern_notices LIBRARIES ${for_patterns})
dlc_add_notices(dlc_runtime dlc_glibc_notices LIBRARIES c TEXTS ${DLC_COMMON_LICENSES}/LGPL-2.1)

dlc_find_archives(archives ${for_images} ${for_all} ${for_patterns})
target_link_libraries(dlc_runtime PUBLIC ${archives} m)
# The archives that an executable links after dlc_runtime.
set(DLC_RUNTIME_ARCHIVES ${archives} CACHE INTERNAL "")

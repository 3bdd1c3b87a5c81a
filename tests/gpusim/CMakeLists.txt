# The simulated GPU: stand-ins for NVIDIA's libraries, in build/gpusim/. They are for tests, and are never installed.
if(NOT DLC_HAVE_CUDA)
  message(STATUS "No CUDA toolkit: the simulated GPU is not built, and the tests that need it are skipped")
  return()
endif()

# An interpreter under sanitizers would not fit the time that tests have, and could not be loaded by a plain program.
option(DLC_SANITIZE_GPUSIM "With DLC_SANITIZE, check the simulated GPU's own code too" OFF)
if(NOT DLC_SANITIZE_GPUSIM)
  add_compile_options(-fno-sanitize=all -O3)
  add_link_options(-fno-sanitize=all)
endif()
add_compile_options(-fwrapv -fno-strict-aliasing -fno-math-errno -fno-trapping-math -fopenmp-simd
                    -fno-semantic-interposition $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)

# The simulator runs where it is built, so it may use that machine's vectors.
include(CheckCSourceRuns)
foreach(level x86-64-v4 x86-64-v3)
  string(MAKE_C_IDENTIFIER GPUSIM_RUNS_${level} runs)
  check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"${level}\"); }" ${runs})
  if(${runs})
    add_compile_options(-march=${level} -mprefer-vector-width=512)
    break()
  endif()
endforeach()

add_custom_target(gpusim)

# Builds lib${name}.so.${version} from the C files of the given folders.
function(gpusim_library name version)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(gpusim_${name} SHARED ${sources})
  set_target_properties(gpusim_${name} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.${version} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gpusim
    BUILD_RPATH_USE_ORIGIN ON LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_include_directories(gpusim_${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_options(gpusim_${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
  target_link_libraries(gpusim_${name} PRIVATE m)
  add_dependencies(gpusim gpusim_${name})
endfunction()

gpusim_library(cuda 1 driver ptx)
target_sources(gpusim_cuda PRIVATE ../../support/arena.c ../../support/map.c ../../support/vec.c)

gpusim_library(cublasLt 13 cublaslt)
target_sources(gpusim_cublasLt PRIVATE cublas/product.c cublas/multiply.c)
target_link_libraries(gpusim_cublasLt PRIVATE gpusim_cuda)

# As NVIDIA's does, it brings cuBLASLt with it. Under its other name it serves a driver for CUDA 12.
gpusim_library(cublas 13 cublas)
target_link_options(gpusim_cublas PRIVATE LINKER:--no-as-needed)
target_link_libraries(gpusim_cublas PRIVATE gpusim_cuda gpusim_cublasLt)
add_custom_command(TARGET gpusim_cublas POST_BUILD WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/gpusim
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcublas.so.13 libcublas.so.12)

# NVIDIA's own library is opened only if a test asks it to plan, and by its path, since the stand-in has its name.
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_GRAPH_LIBRARY libcudnn_graph.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
if(CUDNN_INCLUDE_DIR)
  gpusim_library(cudnn 9 cudnn)
  target_include_directories(gpusim_cudnn SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  target_compile_definitions(gpusim_cudnn PRIVATE "REAL_CUDNN_LIBRARY=\"${CUDNN_GRAPH_LIBRARY}\"")
  target_compile_options(gpusim_cudnn PRIVATE -Wno-deprecated-declarations)
  target_link_libraries(gpusim_cudnn PRIVATE gpusim_cuda)
else()
  message(STATUS "No cuDNN 9 headers: the simulated GPU has no cuDNN, and the tests that need it are skipped")
endif()

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  gpusim_library(nccl 2 nccl)
  target_include_directories(gpusim_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(gpusim_nccl PRIVATE gpusim_cuda)
else()
  message(STATUS "No nccl.h: the simulated GPU has no NCCL, and the tests that need it are skipped")
endif()

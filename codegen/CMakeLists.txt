# LLVM is linked statically: loading its shared library takes longer than checking most models.
# Several versions may be installed side by side, and a plain llvm-config is often an older one.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)

function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
if(NOT llvm_version MATCHES "^19\\.")
  message(FATAL_ERROR "dlc needs LLVM 19, but ${LLVM_CONFIG} is for ${llvm_version}. Install llvm-19-dev, and set "
                      "LLVM_CONFIG to its llvm-config-19.")
endif()
ask_llvm(llvm_headers --includedir)
ask_llvm(llvm_archives --link-static --libfiles analysis passes x86codegen x86asmparser aarch64codegen aarch64asmparser)

dlc_library(dlc_llvm cpu llvm)
target_include_directories(dlc_llvm SYSTEM PUBLIC ${llvm_headers})
target_link_libraries(dlc_llvm PUBLIC dlc_ir ${llvm_archives} -l:libstdc++.so.6 -l:libzstd.so.1 z)

dlc_library(dlc_codegen . link)
target_link_libraries(dlc_codegen PUBLIC dlc_llvm)
# A sanitized runtime can only be linked by the compiler that built it.
target_compile_definitions(dlc_codegen PRIVATE
  DLC_SANITIZED=$<BOOL:${DLC_SANITIZE}>
  DLC_LINK_CC="$<IF:$<BOOL:${DLC_SANITIZE}>,${CMAKE_C_COMPILER},cc>")
dlc_embed(dlc_codegen native_archives dlc_runtime ${DLC_RUNTIME_ARCHIVES})
dlc_embed(dlc_codegen aarch64_archives ${DLC_AARCH64_ARCHIVES})
if(TARGET dlc_runtime_aarch64)
  add_dependencies(dlc_codegen dlc_runtime_aarch64)
endif()

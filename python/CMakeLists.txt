# What the wheel has beside the package: the dlc command, its C header and the licences. pyproject.toml leads here.
cmake_minimum_required(VERSION 3.24...3.25) # as in the folder above
project(dlc_wheel LANGUAGES NONE)

set(DLC_EXECUTABLE "" CACHE FILEPATH "A dlc that is built already, to pack instead of building one")
if(NOT DLC_EXECUTABLE)
  enable_language(C)
  add_subdirectory(.. dlc EXCLUDE_FROM_ALL)
  add_custom_target(compiler ALL DEPENDS dlc)
  set(DLC_EXECUTABLE $<TARGET_FILE:dlc>)
endif()

install(PROGRAMS ${DLC_EXECUTABLE} DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME dlc)
install(FILES ../common/abi/dlc_api.h DESTINATION dlc/include)
include(../cmake/Licenses.cmake)
dlc_install_licenses(dlc/licenses)

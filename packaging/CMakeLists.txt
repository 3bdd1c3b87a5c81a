# `cmake --install` and `cpack`. dlc carries its runtime and its library inside itself, so it is the only file that matters.
include(GNUInstallDirs)

install(TARGETS dlc)
install(FILES ../common/abi/dlc_api.h TYPE INCLUDE)

configure_file(dlc.1.in dlc.1 @ONLY)
file(ARCHIVE_CREATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/dlc.1.gz PATHS ${CMAKE_CURRENT_BINARY_DIR}/dlc.1
     FORMAT raw COMPRESSION GZip)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dlc.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES dlc.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME dlc)
install(FILES ../README.md TYPE DOC)
install(DIRECTORY ../docs ../examples ../editors TYPE DOC USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
include(../cmake/Licenses.cmake)
dlc_install_licenses(${CMAKE_INSTALL_DOCDIR}/licenses)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The dlc project")
set(CPACK_PACKAGE_DESCRIPTION
    "dlc compiles a neural network, written in a small language, into one executable
that trains, evaluates and predicts, with no Python and no framework.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# The embedded runtime was compiled against this machine's glibc, so nothing older can be trusted to link it.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc)
string(REGEX MATCH "[0-9.]+" glibc "${glibc}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${glibc}), libgcc-s1, libstdc++6, libzstd1, zlib1g, libc6-dev, gcc, binutils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, graphviz, openmpi-bin")
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)

dlc_library(dlc_passes . *)
target_link_libraries(dlc_passes PUBLIC dlc_ir)

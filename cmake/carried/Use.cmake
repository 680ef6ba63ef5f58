# Stands in for find_package(pipecc) in a folder of stages that has unpacked its runtime.tar.gz.

message(STATUS "Building the runtime from runtime.tar.gz, since this version of pipecc is not here")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS runtime.tar.gz)
cmake_path(SET home NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../build")
set(PIPECC_CARRIED ON)
set(PIPECC_CUDA_RUNTIMES "${home}/cuda" CACHE PATH "Where the runtime of CUDA stages is built")
add_subdirectory("${CMAKE_CURRENT_LIST_DIR}" "${home}")
include("${home}/pipeccConfig.cmake")

# Writes missing.txt: the libraries that the real build would not find, one to a line.
cmake_minimum_required(VERSION 4.4)
project(probe C)

set(PIPECC_NEED QUIET)
include(../Dependencies.cmake)
find_package(Nanopb QUIET)
list(APPEND PIPECC_PACKAGES Nanopb)
if(PIPECC_LIBCLANG OR NOT DEFINED PIPECC_LIBCLANG)
    find_package(Libclang QUIET)
    list(APPEND PIPECC_PACKAGES Libclang)
endif()

file(WRITE ${PROJECT_BINARY_DIR}/missing.txt "")
foreach(package IN LISTS PIPECC_PACKAGES)
    if(NOT ${package}_FOUND)
        file(APPEND ${PROJECT_BINARY_DIR}/missing.txt "${package}\n")
    endif()
endforeach()

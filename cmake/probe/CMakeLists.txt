# Writes missing.txt: the libraries that the real build would not find, one to a line.
cmake_minimum_required(VERSION 3.20)
project(probe C)

set(PIPECC_NEED QUIET)
include(../Dependencies.cmake)
find_package(Nanopb QUIET)

file(WRITE ${PROJECT_BINARY_DIR}/missing.txt "")
foreach(package IN LISTS PIPECC_PACKAGES ITEMS Nanopb)
    if(NOT ${package}_FOUND)
        file(APPEND ${PROJECT_BINARY_DIR}/missing.txt "${package}\n")
    endif()
endforeach()

cmake_minimum_required(VERSION 4.4)
file(STRINGS rtlib/version.h version REGEX "define PIPECC_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS rtlib/version.h)
project(pipecc VERSION ${version} LANGUAGES C
    DESCRIPTION "Compiler from a model graph to pipeline-parallel training stages")

option(PIPECC_WERROR "Treat warnings as errors, in emitted stages too" OFF)
option(PIPECC_SANITIZE "Build with ASan and UBSan, emitted stages too" OFF)
option(PIPECC_FUZZ "Build the libFuzzer targets in tests/fuzz, with Clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

if(PIPECC_SANITIZE)
    add_compile_options(-g1) # all that the reports need; tracking variables is slow
endif()

set(PIPECC_NEED REQUIRED)
include(cmake/Dependencies.cmake)
find_package(Nanopb REQUIRED)
include(cmake/Runtime.cmake)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(pipeccConfigVersion.cmake COMPATIBILITY SameMinorVersion)

add_globbed_library(ir ir/*.c ir/ops/*.c)
target_link_libraries(ir PUBLIC m)

add_globbed_library(passes passes/*.c)
target_link_libraries(passes PUBLIC ir)

add_globbed_library(emitter codegen/*.c) # CMake keeps the name "codegen" for itself
target_link_libraries(emitter PUBLIC ir Jansson::Jansson)
include(cmake/Archive.cmake)

# It reads files of tensors with the runtime's code. resolv is the C library's home of base64.
add_globbed_library(frontend frontend/*.c frontend/onnx/*.c frontend/c/*.c rtlib/attempt.c
    rtlib/tensors/array.c rtlib/tensors/mapping.c rtlib/tensors/safetensors.c rtlib/support.c)
target_link_libraries(frontend PUBLIC ir Jansson::Jansson Nanopb::decoder resolv)

add_executable(pipecc frontend/main.c)
target_link_libraries(pipecc PRIVATE frontend passes emitter launcher)
foreach(part IN LISTS PIPECC_ARCHIVES PIPECC_BINDINGS)
    add_dependencies(pipecc ${part}) # its stages need it
endforeach()
include(cmake/Libclang.cmake)

include(cmake/Install.cmake)
include(cmake/Deb.cmake)
include(cmake/UnitTests.cmake)
if(PIPECC_FUZZ)
    include(tests/fuzz/Targets.cmake)
endif()

cmake_minimum_required(VERSION 3.20)
project(pipecc C)

option(PIPECC_WERROR "Treat warnings as errors, in emitted stages too" OFF)
option(PIPECC_SANITIZE "Build with ASan and UBSan, emitted stages too" OFF)
option(PIPECC_FUZZ "Build the libFuzzer targets in tests/fuzz, with Clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(PIPECC_NEED REQUIRED)
include(cmake/Dependencies.cmake)

# The flags that emitted stages share with the project.
set(PIPECC_COMPILE_FLAGS -std=c11 -fwrapv -Wall -Wextra -Wno-unused-parameter)
set(PIPECC_LINK_FLAGS "")
set(PIPECC_MATH_FLAGS -fno-math-errno -fno-trapping-math)
if(PIPECC_WERROR)
    list(APPEND PIPECC_COMPILE_FLAGS -Werror)
endif()
if(PIPECC_SANITIZE)
    set(PIPECC_LINK_FLAGS -fsanitize=address,undefined -fno-sanitize-recover=all)
    list(APPEND PIPECC_COMPILE_FLAGS ${PIPECC_LINK_FLAGS} -fno-omit-frame-pointer)
endif()

# Assertions stay on in every build type: a wrong program costs more than a slow compiler.
add_compile_options(${PIPECC_COMPILE_FLAGS} -UNDEBUG)
add_compile_definitions(_GNU_SOURCE)
add_link_options(${PIPECC_LINK_FLAGS})
include_directories(${PROJECT_SOURCE_DIR})

function(add_globbed_library name)
    file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
    list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/frontend/main.c)
    add_library(${name} STATIC ${sources})
endfunction()

add_globbed_library(ir ir/*.c ir/ops/*.c)
target_link_libraries(ir PUBLIC m)

add_globbed_library(passes passes/*.c)
target_link_libraries(passes PUBLIC ir)

add_globbed_library(codegen codegen/*.c)
target_link_libraries(codegen PUBLIC ir Jansson::Jansson)

# It reads files of tensors with the runtime's code. resolv is the C library's home of base64.
add_globbed_library(frontend frontend/*.c frontend/onnx/*.c
    rtlib/tensors/array.c rtlib/tensors/mapping.c rtlib/tensors/safetensors.c rtlib/support.c)
target_link_libraries(frontend PUBLIC ir Jansson::Jansson Nanopb::decoder resolv)

# Apart from the runtime, so that the pipecc command does not load oneDNN.
add_globbed_library(launcher rtlib/launcher/*.c rtlib/options.c)
target_link_libraries(launcher PUBLIC Jansson::Jansson)

add_executable(pipecc frontend/main.c)
target_link_libraries(pipecc PRIVATE frontend passes codegen launcher)

# The runtime of CUDA stages is built on demand: see cmake/cuda.
if(PIPECC_CPU)
    add_globbed_library(runtime rtlib/*.c rtlib/checkpoint/*.c rtlib/data/*.c rtlib/measure/*.c
        rtlib/report/*.c rtlib/tensors/*.c rtlib/transport/*.c rtlib/cpu/*.c rtlib/bf16/*.c)
    target_compile_options(runtime PRIVATE -O3 ${PIPECC_MATH_FLAGS})
    target_link_libraries(runtime PUBLIC Jansson::Jansson ZLIB::ZLIB DNNL::dnnl m dl)
    # By flag and not by path: oneDNN may bring a libgomp, which then rightly hides the system's.
    target_compile_options(runtime PUBLIC -fopenmp)
    target_link_options(runtime PUBLIC -fopenmp)
    add_dependencies(pipecc runtime) # what it emits cannot be built without it
    include(cmake/CpuCalls.cmake)
endif()

include(cmake/Mpi.cmake)
include(cmake/StagePackage.cmake)

if(PIPECC_FUZZ)
    include(tests/fuzz/Targets.cmake)
endif()

enable_testing()
file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*.c)
if(NOT PIPECC_CPU)
    list(FILTER unit_tests EXCLUDE REGEX "/runtime_[^/]*$")
endif()
foreach(source IN LISTS unit_tests)
    cmake_path(GET source STEM name)
    add_executable(test_${name} ${source})
    if(name MATCHES "^runtime_")
        target_link_libraries(test_${name} PRIVATE runtime launcher)
    else()
        target_link_libraries(test_${name} PRIVATE frontend passes codegen)
    endif()
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

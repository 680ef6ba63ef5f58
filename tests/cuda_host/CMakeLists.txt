# The test harness that runs CUDA stages on the host: the product's CUDA runtime, unmodified, with
# stand-ins for NVIDIA's libraries. Only the toolkit's headers are used. See harness.py.
cmake_minimum_required(VERSION 4.4)
project(cuda_host C CXX)

set(CUDA_HOST_INCLUDES /usr/local/cuda/include CACHE STRING "The folders of NVIDIA's headers")
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
list(APPEND CMAKE_MODULE_PATH ${root}/cmake)
find_package(Jansson REQUIRED)
find_package(ZLIB REQUIRED)

set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
set(common_flags -g1 -fwrapv -Wall -Wextra -Werror -Wno-unused-parameter ${sanitize})
# As for nvcc, a designated initialiser may leave fields as zeros.
set(cxx_flags -std=c++23 -fno-exceptions -Wno-missing-field-initializers)
set(kernel_flags -Wno-unknown-pragmas -fno-strict-aliasing
    "SHELL:-include ${PROJECT_SOURCE_DIR}/device_code.h")

add_compile_options(${common_flags} -O1
    "$<$<COMPILE_LANGUAGE:C>:-std=c23;-D_GNU_SOURCE;-fopenmp>"
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>")
add_link_options(${sanitize})
# Quoted names only, so that memory.h here does not hide the system's.
add_compile_options("SHELL:-iquote ${PROJECT_SOURCE_DIR}")
include_directories(${root} ${PROJECT_SOURCE_DIR}/libraries)
include_directories(SYSTEM ${CUDA_HOST_INCLUDES} ${Jansson_INCLUDE_DIR} ${ZLIB_INCLUDE_DIRS})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

function(glob result folder)
    list(TRANSFORM ARGN PREPEND ${folder}/)
    file(GLOB found CONFIGURE_DEPENDS ${ARGN})
    set(${result} ${found} PARENT_SCOPE)
endfunction()

function(hold_kernels target)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${kernel_flags}>")
endfunction()

# The libraries are shared, which makes each stage quick to link.
glob(sources ${PROJECT_SOURCE_DIR} *.cpp)
add_library(device SHARED ${sources})
target_link_libraries(device PRIVATE pthread)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(fiber.cpp grid.cpp PROPERTIES
    COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fno-semantic-interposition")

include(RuntimeSources)
glob(sources ${root}/rtlib ${PIPECC_COMMON_SOURCES} ${PIPECC_CUDA_SOURCES})
glob(more ${root} rtlib/cuda/calls/*.cpp tests/cuda_host/libraries/*.c
    tests/cuda_host/libraries/*.cpp)
add_library(runtime SHARED ${sources} ${more})
hold_kernels(runtime)
target_link_libraries(runtime PUBLIC device m PRIVATE Jansson::Jansson ZLIB::ZLIB dl -fopenmp)

add_executable(self_test self_test.cu)
hold_kernels(self_test)
target_link_libraries(self_test PRIVATE device)

cmake_path(GET PROJECT_BINARY_DIR PARENT_PATH home) # the folder of pipecc
configure_file(${home}/pipeccConfigVersion.cmake . COPYONLY)
file(READ pipeccConfig.cmake.in template)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pipeccConfig.cmake.in)
string(CONFIGURE "${template}" package @ONLY)
file(GENERATE OUTPUT pipeccConfig.cmake CONTENT "${package}")

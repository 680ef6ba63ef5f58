# The runtime of CUDA stages. It is a project of its own, so that pipecc builds without the toolkit.
# Stages.cmake supplies the settings, and has it built when a folder of stages first needs it.
cmake_minimum_required(VERSION 4.4)
project(pipecc_cuda_runtime C CXX CUDA)
include(Flags.cmake)
include(../RuntimeSources.cmake)

set(sources "")
foreach(pattern ${PIPECC_COMMON_SOURCES} ${PIPECC_CUDA_SOURCES} cuda/calls/*.cpp)
    file(GLOB found CONFIGURE_DEPENDS "${PIPECC_SOURCE}/rtlib/${pattern}")
    list(APPEND sources ${found})
endforeach()

add_library(cuda_runtime STATIC ${sources})
pipecc_set_cuda_flags(cuda_runtime)
target_compile_definitions(cuda_runtime PRIVATE $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
target_compile_options(cuda_runtime PRIVATE "$<$<COMPILE_LANGUAGE:C>:-O3;-g1;-fopenmp>")
target_include_directories(cuda_runtime PRIVATE "${PIPECC_SOURCE}")
target_include_directories(cuda_runtime SYSTEM PRIVATE ${PIPECC_HOST_INCLUDES})

# cudnn-frontend is large, and runs only until a routine is captured: optimising it wastes minutes.
set_source_files_properties("${PIPECC_SOURCE}/rtlib/cuda/calls/attention.cpp" PROPERTIES
    COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS CUDNN_FRONTEND_SKIP_JSON_LIB)

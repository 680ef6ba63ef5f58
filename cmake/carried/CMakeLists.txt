# The runtime that a folder of stages carries, and pipecc-run, which starts them. See Use.cmake.
project(pipecc_runtime C)

set(PIPECC_NEED REQUIRED)
include(../Dependencies.cmake)
add_compile_options(-O2)
include(../Runtime.cmake)

add_executable(pipecc-run ${PIPECC_SOURCE}/rtlib/run/main.c)
target_link_libraries(pipecc-run PRIVATE launcher)
set_target_properties(pipecc-run PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${stages_BINARY_DIR})

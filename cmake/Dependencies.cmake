# The libraries that the runtime needs. PIPECC_NEED is REQUIRED, or QUIET to learn what is missing.
include(${CMAKE_CURRENT_LIST_DIR}/Compiler.cmake)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})

option(PIPECC_CPU "Build the runtime of CPU stages, which needs oneDNN" ON)
if(NOT DEFINED PIPECC_BF16) # a folder of stages knows whether it has a use for oneDNN
    set(PIPECC_BF16 ${PIPECC_CPU})
endif()

find_package(Jansson ${PIPECC_NEED})
find_package(ZLIB ${PIPECC_NEED})
find_package(OpenMP ${PIPECC_NEED} COMPONENTS C)
set(PIPECC_PACKAGES Jansson ZLIB OpenMP)
if(PIPECC_BF16)
    # PATHS is searched last, so a user's own install wins over the copy that `make` fetches.
    find_package(dnnl 3 CONFIG ${PIPECC_NEED} PATHS ${CMAKE_CURRENT_LIST_DIR}/../.deps/onednn)
    list(APPEND PIPECC_PACKAGES dnnl)
endif()

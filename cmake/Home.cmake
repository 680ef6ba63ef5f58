# Makes the build folder a home: the runtime's libraries, its sources and pipeccConfig.cmake, laid
# out as they are installed in lib/pipecc. Links stand for what an install copies. All that this
# configure found is filled in, so configuring a folder of CPU stages has nothing to search for.

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/source)
foreach(folder cmake rtlib)
    file(CREATE_LINK ${PIPECC_SOURCE}/${folder} ${PROJECT_BINARY_DIR}/source/${folder} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PIPECC_SOURCE}/.deps/cudnn-frontend ${PROJECT_BINARY_DIR}/cudnn-frontend SYMBOLIC)

set(PIPECC_STAGE_FLAGS ${PIPECC_COMPILE_FLAGS} ${PIPECC_MATH_FLAGS} -O2 -fopenmp -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|i.86)$")
    list(APPEND PIPECC_STAGE_FLAGS -mprefer-vector-width=512)
endif()
if(PIPECC_SANITIZE)
    list(APPEND PIPECC_STAGE_FLAGS -g1 -Og) # line numbers for the reports, and quick builds
endif()
list(APPEND PIPECC_LINK_FLAGS -Wl,--as-needed) # float32 stages then do not load oneDNN

# LLVM's OpenMP library serves code from either compiler, and GCC's only its own. So a runtime
# built by GCC takes whichever the stage's compiler links, and any other must bring its own.
set(PIPECC_OPENMP_LIBRARIES "")
if(NOT CMAKE_C_COMPILER_ID STREQUAL "GNU")
    set(PIPECC_OPENMP_LIBRARIES ${OpenMP_C_LIBRARIES})
endif()

configure_file(${CMAKE_CURRENT_LIST_DIR}/pipeccConfig.cmake.in pipeccConfig.cmake @ONLY)

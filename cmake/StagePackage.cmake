# Writes pipeccConfig.cmake beside the pipecc executable, with everything that this configure
# found filled in, so that configuring a folder of CPU stages has nothing left to search for.

set(STAGE_FLAGS ${PIPECC_COMPILE_FLAGS} ${PIPECC_MATH_FLAGS} -O2 -fopenmp -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|i.86)$")
    list(APPEND STAGE_FLAGS -mprefer-vector-width=512)
endif()
if(PIPECC_SANITIZE)
    list(APPEND STAGE_FLAGS -g1) # line numbers for the reports
endif()

# LLVM's OpenMP library serves code from either compiler, and GCC's only its own. So a runtime
# built by GCC takes whichever the stage's compiler links, and any other must bring its own.
set(STAGE_OPENMP_LIBRARIES "")
if(NOT CMAKE_C_COMPILER_ID STREQUAL "GNU")
    set(STAGE_OPENMP_LIBRARIES ${OpenMP_C_LIBRARIES})
endif()

set(parts pipeccConfig NoCpuStages)
if(PIPECC_CPU)
    set(parts pipeccConfig CpuStages)
endif()
set(package "")
foreach(part IN LISTS parts)
    set(path ${CMAKE_CURRENT_LIST_DIR}/${part}.cmake.in)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} template)
    string(CONFIGURE "${template}" text @ONLY)
    string(APPEND package "${text}")
endforeach()
file(GENERATE OUTPUT $<TARGET_FILE_DIR:pipecc>/pipeccConfig.cmake CONTENT "${package}")

# A script that brings the runtime in FOLDER up to date. Several builds may run it at once.
cmake_minimum_required(VERSION 4.4)

execute_process(COMMAND "${CMAKE_COMMAND}" -E make_directory "${FOLDER}" RESULT_VARIABLE failed)
if(failed)
    message(FATAL_ERROR "The runtime of CUDA stages cannot be built in ${FOLDER}. Configure the "
        "stages with -DPIPECC_CUDA_RUNTIMES=FOLDER, naming a folder that you may write to.")
endif()
file(LOCK "${FOLDER}" DIRECTORY)
unset(ENV{MAKEFLAGS}) # this is no sub-make, and chooses its own jobs
unset(ENV{MAKELEVEL})
if(NOT EXISTS "${FOLDER}/Makefile" AND NOT EXISTS "${FOLDER}/build.ninja")
    execute_process(
        COMMAND "${CMAKE_COMMAND}" -C "${SETTINGS}" -S "${CMAKE_CURRENT_LIST_DIR}" -B "${FOLDER}"
        COMMAND_ERROR_IS_FATAL ANY)
endif()
include(ProcessorCount)
ProcessorCount(jobs)
execute_process(COMMAND "${CMAKE_COMMAND}" --build "${FOLDER}" --parallel ${jobs}
    COMMAND_ERROR_IS_FATAL ANY)

# Builds a folder of CUDA stages. Include it at the top level, where languages can be enabled.
include("${CMAKE_CURRENT_LIST_DIR}/Toolkit.cmake")

pipecc_find_nvcc()
pipecc_choose_architectures()
enable_language(CUDA)
pipecc_find_cuda_libraries()
include("${CMAKE_CURRENT_LIST_DIR}/Flags.cmake")

# A user's folders of stages share the runtime's builds, since pipecc's own folder may be read-only.
set(cache "$ENV{XDG_CACHE_HOME}")
if(NOT IS_ABSOLUTE "${cache}")
    set(cache "$ENV{HOME}/.cache")
endif()
set(PIPECC_CUDA_RUNTIMES "${cache}/pipecc/cuda" CACHE PATH
    "Where the runtime of CUDA stages is built")

# There is one build for each choice of settings.
function(pipecc_add_cuda_runtime library)
    set(settings "")
    foreach(name CMAKE_C_COMPILER CMAKE_CUDA_COMPILER CMAKE_CUDA_HOST_COMPILER CMAKE_CUDA_FLAGS
            CMAKE_CUDA_ARCHITECTURES PIPECC_SOURCE PIPECC_WERROR PIPECC_CUDA_INCLUDES
            PIPECC_HOST_INCLUDES)
        if(${name})
            string(APPEND settings "set(${name} [==[${${name}}]==] CACHE STRING \"\")\n")
        endif()
    endforeach()
    file(WRITE "${CMAKE_BINARY_DIR}/runtime-settings.cmake" "${settings}")
    string(MD5 digest "${settings}${CMAKE_CUDA_COMPILER_VERSION} ${pipecc_VERSION}")
    string(SUBSTRING ${digest} 0 12 digest)
    set(folder "${PIPECC_CUDA_RUNTIMES}/${digest}")

    add_custom_target(cuda_runtime
        COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${folder}"
            "-DSETTINGS=${CMAKE_BINARY_DIR}/runtime-settings.cmake"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/BuildRuntime.cmake"
        BYPRODUCTS "${folder}/libcuda_runtime.a"
        VERBATIM)
    set(${library} "${folder}/libcuda_runtime.a" PARENT_SCOPE)
endfunction()

# Makes one executable of each NAME.cu, all sharing plan.c.
function(pipecc_add_cuda_executables)
    pipecc_add_cuda_runtime(runtime)
    add_library(plan OBJECT plan.c)
    pipecc_set_cuda_flags(plan)
    target_include_directories(plan PUBLIC "${PIPECC_SOURCE}/rtlib")

    foreach(stage IN LISTS ARGN)
        add_executable(${stage} ${stage}.cu)
        add_dependencies(${stage} cuda_runtime)
        target_link_libraries(${stage} PRIVATE
            plan "${runtime}" ${PIPECC_CUDA_LIBRARIES} ${PIPECC_HOST_LIBRARIES} m dl)
        # The C compiler built the runtime's OpenMP, so it is the one to choose that library.
        set_target_properties(${stage} PROPERTIES LINKER_LANGUAGE C BUILD_RPATH "${PIPECC_HOME}")
        # Unlike a RUNPATH, an RPATH also serves what is loaded later: cuDNN's parts, and MPI.
        target_link_options(${stage} PRIVATE -fopenmp LINKER:--disable-new-dtags)
    endforeach()
endfunction()

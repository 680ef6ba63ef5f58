# The functions that a folder of stages calls. pipeccConfig.cmake supplies the settings.

include("${CMAKE_CURRENT_LIST_DIR}/Compiler.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Embedding.cmake")

set(PIPECC_ARCH "-march=native" CACHE STRING "Flags that name the processor the stages run on")

# Sets `result` to the copy of the library calls that the compiler's flags allow.
function(pipecc_choose_calls result)
    execute_process(COMMAND ${CMAKE_C_COMPILER} ${ARGN} -dM -E -x c /dev/null OUTPUT_VARIABLE macros)
    if(macros MATCHES "__AVX512VL__")
        set(${result} calls_avx512 PARENT_SCOPE)
    elseif(macros MATCHES "__AVX2__" AND macros MATCHES "__FMA__")
        set(${result} calls_avx2 PARENT_SCOPE)
    else()
        set(${result} calls_portable PARENT_SCOPE)
    endif()
endfunction()

# Makes one executable of each NAME.c, all sharing plan.c, and the model's library.
function(pipecc_add_stages)
    if(NOT PIPECC_CPU)
        message(FATAL_ERROR "These stages are for a CPU, but pipecc was built with PIPECC_CPU=OFF. "
            "Compile the model with --target cuda, or build pipecc again with -DPIPECC_CPU=ON.")
    endif()
    separate_arguments(arch UNIX_COMMAND "${PIPECC_ARCH}")
    pipecc_choose_calls(calls ${arch})
    set(archives ${calls} runtime)
    set(rpath "${PIPECC_HOME}") # for MPI's bindings
    set(onednn "")
    if(PIPECC_ONEDNN)
        cmake_path(APPEND PIPECC_HOME "${PIPECC_ONEDNN}" OUTPUT_VARIABLE onednn)
        cmake_path(GET onednn PARENT_PATH folder)
        list(APPEND rpath "${folder}")
        list(APPEND archives bf16)
    endif()
    list(TRANSFORM archives REPLACE ".+" "lib\\0.a" OUTPUT_VARIABLE files)
    list(TRANSFORM files PREPEND "${PIPECC_HOME}/")
    set(libraries -Wl,--start-group ${files} -Wl,--end-group
        ${PIPECC_OPENMP_LIBRARIES} ${onednn} ${PIPECC_HOST_LIBRARIES} m dl)

    add_library(plan OBJECT plan.c)
    target_compile_options(plan PUBLIC ${PIPECC_STAGE_FLAGS} ${arch} -fPIC)
    # The assembler looks for the constants in the second.
    target_include_directories(plan PUBLIC "${PIPECC_SOURCE}/rtlib" "${CMAKE_CURRENT_BINARY_DIR}")
    if(PIPECC_CARRIED)
        add_dependencies(plan ${archives})
    endif()

    foreach(stage IN LISTS ARGN)
        add_executable(${stage} ${stage}.c)
        target_link_libraries(${stage} PRIVATE plan ${libraries})
        # Unlike a RUNPATH, an RPATH also serves what oneDNN needs, and a sanitizer's dlopen.
        target_link_options(${stage} PRIVATE
            -fopenmp ${PIPECC_LINK_FLAGS} LINKER:--disable-new-dtags)
        set_target_properties(${stage} PROPERTIES BUILD_RPATH "${rpath}")
    endforeach()
    pipecc_add_model_library("${ARGN}" "${libraries}" "${rpath}")
endfunction()

# Makes one executable of each NAME.cu, all sharing plan.c. A function could not enable CUDA.
macro(pipecc_add_cuda_stages)
    include("${PIPECC_SOURCE}/cmake/cuda/Stages.cmake")
    pipecc_add_cuda_executables(${ARGN})
    pipecc_refuse_model_library()
endmacro()

# Builds all that stages need into the project's build folder: for pipecc itself, or in a folder of
# stages on a machine without it. Sets PIPECC_ARCHIVES to the targets that CPU stages may link.

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH PIPECC_SOURCE)
include(${CMAKE_CURRENT_LIST_DIR}/RuntimeSources.cmake)

# The flags that emitted stages share with the project.
set(PIPECC_COMPILE_FLAGS -std=c23 -fwrapv -Wall -Wextra -Wno-unused-parameter)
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
include_directories(${PIPECC_SOURCE})

function(add_globbed_library name)
    list(TRANSFORM ARGN PREPEND ${PIPECC_SOURCE}/)
    file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
    list(REMOVE_ITEM sources ${PIPECC_SOURCE}/frontend/main.c)
    add_library(${name} STATIC ${sources})
endfunction()

# Apart from the runtime, so that the pipecc command does not load oneDNN.
add_globbed_library(launcher rtlib/launcher/*.c rtlib/options.c)
target_link_libraries(launcher PUBLIC Jansson::Jansson)

# The runtime also goes into a model's shared library, which hides its names.
set(library_flags -fPIC -fno-semantic-interposition)

function(add_cpu_runtime name)
    add_globbed_library(${name} ${ARGN})
    target_compile_options(${name} PRIVATE -O3 ${PIPECC_MATH_FLAGS} ${library_flags})
    # By flag and not by path: oneDNN may bring a libgomp, which then rightly hides the system's.
    target_compile_options(${name} PUBLIC -fopenmp)
    target_link_options(${name} PUBLIC -fopenmp)
    set(PIPECC_ARCHIVES ${PIPECC_ARCHIVES} ${name} PARENT_SCOPE)
endfunction()

# The library calls are compiled once for each instruction set: see Stages.cmake.
function(add_cpu_calls set)
    add_globbed_library(calls_${set} rtlib/cpu/calls/*.c)
    target_compile_options(calls_${set} PRIVATE
        -O2 -fopenmp -ffp-contract=fast ${PIPECC_MATH_FLAGS} ${library_flags} ${ARGN})
    set_target_properties(calls_${set} PROPERTIES EXCLUDE_FROM_ALL ON)
    set(PIPECC_ARCHIVES ${PIPECC_ARCHIVES} calls_${set} PARENT_SCOPE)
endfunction()

# The runtime of CUDA stages is built on demand: see cuda/.
set(PIPECC_ARCHIVES "")
if(PIPECC_CPU)
    list(TRANSFORM PIPECC_COMMON_SOURCES PREPEND rtlib/ OUTPUT_VARIABLE common)
    add_cpu_runtime(runtime ${common} rtlib/cpu/*.c rtlib/bf16/convert.c)
    target_link_libraries(runtime PUBLIC Jansson::Jansson ZLIB::ZLIB m dl)
    add_cpu_calls(portable)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
        add_cpu_calls(avx2 -mavx2 -mfma)
        add_cpu_calls(avx512
            -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mprefer-vector-width=512)
    endif()
endif()
if(PIPECC_BF16)
    add_cpu_runtime(bf16 rtlib/bf16/conv.c rtlib/bf16/matmul.c rtlib/bf16/patches.c
        rtlib/bf16/primitive.c)
    target_link_libraries(bf16 PUBLIC runtime DNNL::dnnl)
    include(${CMAKE_CURRENT_LIST_DIR}/OneDnn.cmake)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Mpi.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Home.cmake)

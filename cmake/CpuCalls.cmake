# The CPU's library calls, compiled once for each instruction set. A stage links the set that its
# own flags allow: see CpuStages.cmake.in.

set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    list(APPEND instruction_sets avx2 avx512)
endif()
set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mprefer-vector-width=512)

foreach(set IN LISTS instruction_sets)
    add_globbed_library(calls_${set} rtlib/cpu/calls/*.c)
    target_compile_options(calls_${set} PRIVATE
        -O2 -fopenmp -ffp-contract=fast ${PIPECC_MATH_FLAGS} ${${set}_flags})
    add_dependencies(pipecc calls_${set})
endforeach()

# The unit tests link the copy that runs anywhere.
target_link_libraries(runtime INTERFACE calls_portable)
target_link_libraries(calls_portable INTERFACE runtime)

# The tests of the calls also run on each other set that this processor has.
file(GLOB call_tests CONFIGURE_DEPENDS tests/unit/runtime_cpu_*.c)
file(STRINGS /proc/cpuinfo features REGEX "^flags" LIMIT_COUNT 1)
foreach(set IN ITEMS avx2 avx512)
    if(NOT TARGET calls_${set} OR NOT features MATCHES " ${set}(vl)? ")
        continue()
    endif()
    foreach(source IN LISTS call_tests)
        cmake_path(GET source STEM name)
        add_executable(test_${name}_${set} ${source})
        target_link_libraries(test_${name}_${set} PRIVATE calls_${set} runtime launcher)
        add_test(NAME ${name}_${set} COMMAND test_${name}_${set})
    endforeach()
endforeach()


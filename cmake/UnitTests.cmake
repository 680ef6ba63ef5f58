# One test for each file in tests/unit. Those of the CPU's library calls also run on each other
# instruction set that this processor has. The target unit_tests builds them.
enable_testing()
add_custom_target(unit_tests)

function(add_unit_test name source)
    add_executable(test_${name} EXCLUDE_FROM_ALL ${source})
    add_dependencies(unit_tests test_${name})
    target_link_libraries(test_${name} PRIVATE ${ARGN})
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

file(STRINGS /proc/cpuinfo features REGEX "^flags" LIMIT_COUNT 1)
file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*.c)
foreach(source IN LISTS unit_tests)
    cmake_path(GET source STEM name)
    if(NOT name MATCHES "^runtime_")
        add_unit_test(${name} ${source} frontend passes emitter)
    elseif(PIPECC_CPU)
        add_unit_test(${name} ${source} bf16 runtime launcher)
    endif()
    foreach(set IN ITEMS avx2 avx512)
        if(name MATCHES "^runtime_cpu_" AND TARGET calls_${set} AND features MATCHES " ${set}(vl)? ")
            add_unit_test(${name}_${set} ${source} calls_${set} runtime launcher)
        endif()
    endforeach()
endforeach()

# The tests link the copy of the calls that runs anywhere, unless they name another first.
if(PIPECC_CPU)
    target_link_libraries(runtime INTERFACE calls_portable)
    target_link_libraries(calls_portable INTERFACE runtime)
endif()

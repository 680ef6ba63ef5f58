# Builds a binding for each of Open MPI and MPICH that is installed, and lists those targets in
# PIPECC_BINDINGS. Neither is needed. FindMPI finds only one, so this asks the compiler wrappers.

option(PIPECC_MPI "Let stages run under the MPI implementations that are installed" ON)

# Sets `kind` to openmpi, mpich or nothing. MPICH's derivatives count as MPICH.
function(pipecc_identify_mpi wrapper kind)
    execute_process(COMMAND ${wrapper} -E -dM -include mpi.h -x c /dev/null
        OUTPUT_VARIABLE macros ERROR_QUIET)
    set(${kind} "" PARENT_SCOPE)
    if(macros MATCHES "#define OPEN_MPI ")
        set(${kind} openmpi PARENT_SCOPE)
    elseif(macros MATCHES "#define MPICH_VERSION ")
        set(${kind} mpich PARENT_SCOPE)
    endif()
endfunction()

function(pipecc_add_binding kind wrapper)
    execute_process(COMMAND ${wrapper} -show OUTPUT_VARIABLE line)
    separate_arguments(words UNIX_COMMAND "${line}")
    set(includes ${words})
    list(FILTER includes INCLUDE REGEX "^-I")
    list(TRANSFORM includes REPLACE "^-I" "")
    list(FILTER words INCLUDE REGEX "^-(L|l|Wl,|pthread)")
    list(JOIN words " " libraries)

    add_library(pipecc_${kind} MODULE ${PIPECC_SOURCE}/rtlib/transport/mpi/binding.c)
    target_include_directories(pipecc_${kind} SYSTEM PRIVATE ${includes})
    target_link_libraries(pipecc_${kind} PRIVATE "${libraries}")
    set(PIPECC_BINDINGS ${PIPECC_BINDINGS} pipecc_${kind} PARENT_SCOPE)
endfunction()

set(PIPECC_BINDINGS "")
set(usual "")
# The plain name comes first, as it is the one that a cluster's modules set. The rest are Debian's.
foreach(suffix "" .openmpi .mpich)
    unset(wrapper CACHE)
    find_program(wrapper mpicc${suffix})
    if(NOT PIPECC_MPI OR NOT wrapper)
        continue()
    endif()
    pipecc_identify_mpi(${wrapper} kind)
    if(NOT kind OR TARGET pipecc_${kind})
        continue()
    endif()
    pipecc_add_binding(${kind} ${wrapper})
    cmake_path(GET wrapper PARENT_PATH bin)
    foreach(name mpiexec mpiexec.${kind})
        if(EXISTS ${bin}/${name})
            set(mpiexec_${kind} ${bin}/${name})
        endif()
    endforeach()
    if(NOT usual)
        set(usual ${kind})
    endif()
endforeach()
unset(wrapper CACHE)

foreach(kind openmpi mpich)
    if(NOT TARGET pipecc_${kind})
        file(REMOVE ${PROJECT_BINARY_DIR}/libpipecc_${kind}.so) # from an earlier configure
    endif()
    set_property(SOURCE ${PIPECC_SOURCE}/rtlib/launcher/mpiexec.c APPEND PROPERTY
        COMPILE_DEFINITIONS PIPECC_MPIEXEC_${kind}="${mpiexec_${kind}}")
endforeach()
set_property(SOURCE ${PIPECC_SOURCE}/rtlib/launcher/mpiexec.c APPEND PROPERTY
    COMPILE_DEFINITIONS PIPECC_USUAL_MPI="${usual}")

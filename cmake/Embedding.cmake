# The library through which a program drives a folder's model: see rtlib/pipecc.h.

# Makes the target pipecc_model, which is built only on demand. It holds the first stage's objects,
# and finds the other stages beside it. It is shared and exports only the API, so that the runtime's
# names cannot meet a program's, or those of another model.
function(pipecc_add_model_library stages libraries rpath)
    set(here "${CMAKE_CURRENT_BINARY_DIR}")
    list(GET stages 0 first)
    add_library(pipecc_model SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${first}>)
    add_dependencies(pipecc_model ${stages})
    target_link_libraries(pipecc_model PRIVATE plan ${libraries})
    file(CONFIGURE OUTPUT exports.map CONTENT "{ global: pipecc_*; local: *; };\n")
    # OpenMP's threads outlive a handle by a moment, so the code must never be unloaded. Only a bf16
    # model may bring oneDNN into the program.
    target_link_options(pipecc_model PUBLIC ${PIPECC_LINK_FLAGS} PRIVATE -fopenmp
        LINKER:--undefined=pipecc_create LINKER:-z,nodelete,--as-needed,--disable-new-dtags
        "SHELL:-Xlinker \"--version-script=${here}/exports.map\"")
    set_target_properties(pipecc_model PROPERTIES LINKER_LANGUAGE C BUILD_RPATH "${rpath}")
    set_target_properties(pipecc_model ${stages} PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY "${here}" RUNTIME_OUTPUT_DIRECTORY "${here}")

    # A process has one libstdc++, and pipecc's copy of oneDNN may need a newer than the system's.
    set(newer "${PIPECC_HOME}/onednn/libstdc++.so.6")
    if(PIPECC_BF16 AND EXISTS "${newer}")
        target_link_libraries(pipecc_model INTERFACE "${newer}")
    endif()

    # Alone in its folder, or the runtime's threads.h would hide the C library's.
    configure_file("${PIPECC_SOURCE}/rtlib/pipecc.h" include/pipecc.h COPYONLY)
    target_include_directories(pipecc_model INTERFACE "${here}/include")

    # A link stays right when the model is compiled again.
    if(NOT here STREQUAL CMAKE_CURRENT_SOURCE_DIR)
        add_custom_command(TARGET pipecc_model POST_BUILD VERBATIM
            COMMAND "${CMAKE_COMMAND}" -E create_symlink
                "${CMAKE_CURRENT_SOURCE_DIR}/initial.safetensors" "${here}/initial.safetensors")
    endif()
endfunction()

# For CUDA stages: a target of that name, which says why it cannot be built.
function(pipecc_refuse_model_library)
    string(CONCAT refusal "#error CUDA stages cannot be embedded, as a failure on a GPU has to end "
        "the process. Compile the model with --target cpu, or pipe batches to pipecc run --data -\n")
    file(CONFIGURE OUTPUT no_library.c CONTENT "${refusal}")
    add_library(pipecc_model SHARED EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/no_library.c")
endfunction()

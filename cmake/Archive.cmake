# Packs the runtime's sources into the compiler, which writes them into each folder of stages.

file(GLOB_RECURSE carried CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
    rtlib/*.[ch] rtlib/*.cu rtlib/*.cuh rtlib/*.cpp cmake/*.cmake cmake/*.in cmake/*.txt)
list(APPEND carried LICENSE)

set(archive ${PROJECT_BINARY_DIR}/runtime.tar.gz)
add_custom_command(OUTPUT ${archive}
    COMMAND ${CMAKE_COMMAND} -E tar czf ${archive} --format=gnutar "--mtime=2000-01-01 UTC"
        ${carried}
    DEPENDS ${carried} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
set_source_files_properties(codegen/archive.c PROPERTIES
    OBJECT_DEPENDS ${archive} COMPILE_DEFINITIONS PIPECC_ARCHIVE_PATH="${archive}")
add_custom_target(runtime_archive DEPENDS ${archive}) # the linter needs it too
add_dependencies(emitter runtime_archive)

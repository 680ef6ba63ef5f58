# One libFuzzer target for each reader: fuzz_NAME. `make fuzz` builds and runs them.
if(NOT CMAKE_C_COMPILER_ID STREQUAL "Clang" OR NOT PIPECC_SANITIZE)
    message(FATAL_ERROR "PIPECC_FUZZ needs Clang and PIPECC_SANITIZE")
endif()

add_globbed_library(readers rtlib/data/idx.c rtlib/data/npy.c rtlib/data/shelf.c rtlib/data/zip.c
    rtlib/checkpoint/manifest.c)
target_link_libraries(readers PUBLIC frontend ZLIB::ZLIB)
foreach(library ir passes emitter frontend readers)
    target_compile_options(${library} PRIVATE
        -fsanitize=fuzzer-no-link "SHELL:-include \"${CMAKE_CURRENT_LIST_DIR}/globals.h\"")
endforeach()

add_custom_target(fuzzers)
foreach(name model_file onnx safetensors numpy idx manifest)
    add_executable(fuzz_${name} tests/fuzz/${name}.c tests/fuzz/harness.c)
    target_link_libraries(fuzz_${name} PRIVATE readers passes emitter)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer
        LINKER:--wrap=fail,--wrap=rt_fail,--wrap=warn,--wrap=mmap,--wrap=munmap,--wrap=fsync)
    add_dependencies(fuzzers fuzz_${name})
endforeach()
target_sources(fuzz_model_file PRIVATE tests/fuzz/json_mutator.c)
target_sources(fuzz_manifest PRIVATE tests/fuzz/json_mutator.c)

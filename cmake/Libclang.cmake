# Builds pipecc-clang, which parses a model's `sources`, if libclang is installed. It is a program
# of its own, so pipecc builds and runs without libclang.
option(PIPECC_LIBCLANG "Read operators written in C, if libclang is installed" ON)
if(PIPECC_LIBCLANG)
    find_package(Libclang)
endif()

if(Libclang_FOUND)
    file(GLOB sources CONFIGURE_DEPENDS frontend/c/clang/*.c)
    add_executable(pipecc-clang ${sources} frontend/c/syntax.c)
    target_include_directories(pipecc-clang SYSTEM PRIVATE ${Libclang_INCLUDE_DIR})
    target_link_libraries(pipecc-clang PRIVATE ir ${Libclang_LIBRARY})
    add_dependencies(pipecc pipecc-clang)
    if(Libclang_LIBRARY MATCHES "/llvm-([0-9]+)/")
        set(PIPECC_LIBCLANG_PACKAGE
            "libclang1-${CMAKE_MATCH_1}, libclang-common-${CMAKE_MATCH_1}-dev")
    endif()
else()
    file(REMOVE ${PROJECT_BINARY_DIR}/pipecc-clang) # from an earlier configure
endif()

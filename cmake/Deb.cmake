# The Debian package. Stages are compiled on the user's machine, so it depends on
# -dev packages. dpkg-shlibdeps would not see that, and would make MPI and libclang requirements.

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The pipecc authors")
set(CPACK_PACKAGE_DESCRIPTION "\
pipecc reads an ONNX export or a model file, differentiates it, cuts it into
stages, and writes readable C or CUDA for each. It then builds and runs them.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)

execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc ERROR_QUIET)
string(REGEX MATCH "[0-9.]+" libc "${libc}")
set(depends "libc6 (>= ${libc})" libc6-dev make libjansson-dev zlib1g-dev)
if(PIPECC_ONEDNN_FILES)
    list(APPEND depends libstdc++6 libgomp1)
elseif(PIPECC_ONEDNN)
    list(APPEND depends "libdnnl-dev (>= 3)")
endif()
if(PIPECC_OPENMP_LIBRARIES)
    string(REGEX MATCH "^[0-9]+" major ${CMAKE_C_COMPILER_VERSION})
    list(APPEND depends libomp-${major}-dev)
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

# Not requirements: where Debian's are too old, users have these two from elsewhere.
set(recommends "gcc (>= 4:16)" "cmake (>= 4.4)" ${PIPECC_LIBCLANG_PACKAGE})
list(JOIN recommends ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)

set(suggests ${PIPECC_BINDINGS} bash-completion graphviz g++)
list(TRANSFORM suggests REPLACE pipecc_openmpi openmpi-bin)
list(TRANSFORM suggests REPLACE pipecc_mpich mpich)
list(JOIN suggests ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)

include(CPack)

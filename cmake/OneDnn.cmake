# Gives pipecc its own copy of a oneDNN that is not the system's. Sets PIPECC_ONEDNN to the library
# that stages link, relative to the build folder if it is that copy, and PIPECC_ONEDNN_FILES to the
# copy's files.

get_target_property(library DNNL::dnnl LOCATION)
cmake_path(GET library PARENT_PATH folder)
cmake_path(GET folder PARENT_PATH PIPECC_ONEDNN_PREFIX)
set(PIPECC_ONEDNN ${library})
set(PIPECC_ONEDNN_FILES "")
file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/onednn)
if(folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES OR NOT library MATCHES "\\.so")
    return()
endif()

# What it loads from its own folder comes along: conda's build needs conda's libstdc++.
execute_process(COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${folder} ldd ${library}
    OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\t\n ]+ =>" needed "${listing}")
list(TRANSFORM needed REPLACE " =>" "")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/onednn)
foreach(name libdnnl.so.3 ${needed})
    if(EXISTS ${folder}/${name})
        file(CREATE_LINK ${folder}/${name} ${PROJECT_BINARY_DIR}/onednn/${name} SYMBOLIC)
        list(APPEND PIPECC_ONEDNN_FILES ${folder}/${name})
    endif()
endforeach()
set(PIPECC_ONEDNN onednn/libdnnl.so.3)

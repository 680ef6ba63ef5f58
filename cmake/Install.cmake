# What `cmake --install` copies. lib/pipecc is laid out like the build folder (see Home.cmake), and
# every path between the parts is relative, so the prefix may be chosen late and the tree moved.

set(home lib/pipecc)
set(share share/pipecc)
set(docs share/doc/pipecc)
set(CMAKE_INSTALL_MESSAGE LAZY)

function(install_link path target)
    string(MAKE_C_IDENTIFIER ${path} draft)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
    file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/links/${draft} SYMBOLIC)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET path FILENAME name)
    install(FILES ${PROJECT_BINARY_DIR}/links/${draft} DESTINATION ${folder} RENAME ${name})
endfunction()

# ---- The compiler and the runtime ----

install(TARGETS pipecc ${PIPECC_BINDINGS} DESTINATION ${home})
if(TARGET pipecc-clang)
    install(TARGETS pipecc-clang DESTINATION ${home})
endif()
install_link(bin/pipecc ../${home}/pipecc)
foreach(archive IN LISTS PIPECC_ARCHIVES)
    install(FILES $<TARGET_FILE:${archive}> DESTINATION ${home})
endforeach()
install(FILES ${PROJECT_BINARY_DIR}/pipeccConfig.cmake
    ${PROJECT_BINARY_DIR}/pipeccConfigVersion.cmake DESTINATION ${home})

# The CUDA runtime is built from every source there, so none of an earlier version may stay.
install(CODE "file(REMOVE_RECURSE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${home}/source\")")
install(DIRECTORY cmake rtlib DESTINATION ${home}/source)
file(GLOB headers CONFIGURE_DEPENDS rtlib/pipecc*.h)
install(FILES ${headers} DESTINATION include/pipecc)

# ---- Others' libraries, with their licences ----

foreach(path IN LISTS PIPECC_ONEDNN_FILES)
    cmake_path(GET path FILENAME name)
    file(REAL_PATH ${path} path)
    install(FILES ${path} DESTINATION ${home}/onednn RENAME ${name})
endforeach()
if(PIPECC_ONEDNN_FILES)
    set(from ${PIPECC_ONEDNN_PREFIX}/share)
    file(GLOB notices ${from}/doc/dnnl/[LT]* ${from}/doc/onednn/[LT]*)
    install(FILES ${notices} DESTINATION ${docs}/licenses/onednn)
    install(DIRECTORY ${from}/licenses/gcc-libs DESTINATION ${docs}/licenses OPTIONAL)
    install(FILES share/NOTICE DESTINATION ${docs}/licenses)
endif()

file(GLOB notices .deps/cudnn-frontend/*.dist-info/licenses/*)
if(notices)
    install(DIRECTORY .deps/cudnn-frontend/include DESTINATION ${home}/cudnn-frontend)
    install(FILES ${notices} DESTINATION ${docs}/licenses/cudnn-frontend)
endif()

# ---- pkg-config ----

set(PC_CFLAGS ${PIPECC_STAGE_FLAGS})
list(FILTER PC_CFLAGS INCLUDE REGEX "^-f")
set(PC_ARCHIVES ${PIPECC_ARCHIVES})
list(FILTER PC_ARCHIVES EXCLUDE REGEX "^calls_")
list(TRANSFORM PC_ARCHIVES PREPEND -l)
set(PC_LIBS ${PIPECC_LINK_FLAGS} ${PIPECC_OPENMP_LIBRARIES})
if(PIPECC_ONEDNN_FILES)
    list(APPEND PC_LIBS "-L\${libdir}/onednn" -l:libdnnl.so.3 "-Wl,-rpath,\${libdir}/onednn")
else()
    list(APPEND PC_LIBS ${PIPECC_ONEDNN})
endif()
foreach(words PC_CFLAGS PC_ARCHIVES PC_LIBS)
    list(JOIN ${words} " " ${words})
endforeach()
if(PIPECC_CPU)
    configure_file(share/pipecc.pc.in pipecc.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/pipecc.pc DESTINATION lib/pkgconfig)
endif()

# ---- For people, shells and editors ----

add_custom_command(OUTPUT pipecc.1 model.schema.json
    COMMAND ${CMAKE_COMMAND} -DPIPECC=$<TARGET_FILE:pipecc>
        -P ${CMAKE_CURRENT_LIST_DIR}/Descriptions.cmake
    DEPENDS pipecc cmake/Descriptions.cmake share/model.schema.json.in VERBATIM)
add_custom_target(descriptions ALL DEPENDS pipecc.1 model.schema.json)

install(FILES ${PROJECT_BINARY_DIR}/pipecc.1 DESTINATION share/man/man1)
install(FILES ${PROJECT_BINARY_DIR}/model.schema.json DESTINATION ${share})
install(DIRECTORY models DESTINATION ${share})
file(GLOB tools CONFIGURE_DEPENDS tools/*.py)
install(FILES ${tools} DESTINATION ${share}/tools)
install(FILES README.md CHANGELOG.md DESTINATION ${docs})
install(FILES LICENSE DESTINATION ${docs} RENAME copyright)
install(DIRECTORY docs DESTINATION ${docs})

install(FILES share/completion/pipecc.bash
    DESTINATION share/bash-completion/completions RENAME pipecc)
install(FILES share/completion/pipecc.fish DESTINATION share/fish/vendor_completions.d)
install(FILES share/completion/_pipecc DESTINATION share/zsh/site-functions)
install_link(share/zsh/vendor-completions/_pipecc ../site-functions/_pipecc) # where Debian looks

# Finds libclang 19 or later, which reads C23. The function that is looked for came with it.
# Set Libclang_ROOT to choose one.
file(GLOB roots /usr/lib/llvm-* /usr/lib64/llvm*)
list(SORT roots COMPARE NATURAL ORDER DESCENDING)
foreach(root IN LISTS Libclang_ROOT CMAKE_PREFIX_PATH roots CMAKE_SYSTEM_PREFIX_PATH)
    if(NOT Libclang_LIBRARY AND EXISTS ${root}/include/clang-c/Index.h)
        file(STRINGS ${root}/include/clang-c/Index.h recent REGEX clang_Cursor_getBinaryOpcode)
        if(recent)
            find_library(Libclang_LIBRARY clang PATHS ${root} PATH_SUFFIXES lib64 lib NO_DEFAULT_PATH)
            set(Libclang_INCLUDE_DIR ${root}/include CACHE PATH "The folder above clang-c" FORCE)
        endif()
    endif()
endforeach()
mark_as_advanced(Libclang_INCLUDE_DIR Libclang_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Libclang REQUIRED_VARS Libclang_LIBRARY Libclang_INCLUDE_DIR)

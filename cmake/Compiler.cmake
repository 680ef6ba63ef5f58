# pipecc, its runtime and its stages are C23.
set(oldest_GNU 16)
set(oldest_Clang 22)
if(CMAKE_C_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_C_COMPILER_ID}}")
    message(FATAL_ERROR "pipecc needs GCC ${oldest_GNU} or Clang ${oldest_Clang}, but "
        "${CMAKE_C_COMPILER} is version ${CMAKE_C_COMPILER_VERSION}. Name a newer compiler in CC, "
        "and start with a new build folder.")
endif()

# Included at the end of a folder of CUDA stages, whose runtime and libraries it borrows.
set(here ${CMAKE_CURRENT_LIST_DIR})

add_executable(real_plans ${here}/real_plans.c ${here}/described_device.c)
add_dependencies(real_plans cuda_runtime)
pipecc_set_cuda_flags(real_plans)
target_compile_definitions(real_plans PRIVATE _GNU_SOURCE)
target_include_directories(real_plans PRIVATE ${here}/../../..)
get_target_property(libraries stage0 LINK_LIBRARIES)
list(REMOVE_ITEM libraries plan)
find_package(CUDAToolkit REQUIRED)
target_link_libraries(real_plans PRIVATE ${libraries} CUDA::cudart_static stdc++)

file(READ ${here}/described_device.c text)
string(REGEX MATCHALL "__wrap_[A-Za-z]+" wrapped "${text}")
list(TRANSFORM wrapped REPLACE __wrap_ LINKER:--wrap=)
target_link_options(real_plans PRIVATE ${wrapped} LINKER:--disable-new-dtags)

# cuDNN looks up many functions of the driver that planning never calls. They answer as a stub does.
file(READ ${CUDAToolkit_BIN_DIR}/../include/cuda.h text)
string(REGEX MATCHALL "cu[A-Z][A-Za-z0-9_]*" names "${text}")
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE ".+" "__attribute__((weak, alias(\"refuse\"))) int \\0(void)")
list(JOIN names ";\n" aliases)
file(WRITE ${CMAKE_BINARY_DIR}/refusals.c "static int refuse(void) { return 34; }\n${aliases};\n")
add_library(idle_driver SHARED ${here}/idle_driver.c ${CMAKE_BINARY_DIR}/refusals.c)
pipecc_set_cuda_flags(idle_driver)
set_target_properties(idle_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY driver)

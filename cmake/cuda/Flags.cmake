# How CUDA stages and their runtime are compiled. Sanitizers are left out, since ASan and NVIDIA's
# driver want the same addresses.

function(pipecc_set_cuda_flags target)
    set(warnings -Wall -Wextra -Wno-unused-parameter)
    set(nvcc_warnings "")
    if(PIPECC_WERROR)
        list(APPEND warnings -Werror)
        set(nvcc_warnings -Werror=all-warnings)
    endif()
    set(host -O2 -fwrapv ${warnings})
    # In C++, -Wextra objects to the fields that a designated initialiser leaves as zeros.
    set(host_cxx ${host} -Wno-missing-field-initializers)
    list(JOIN host_cxx , through_nvcc)
    target_compile_options(${target} PUBLIC
        "$<$<COMPILE_LANGUAGE:C>:${host}>"
        "$<$<COMPILE_LANGUAGE:CXX>:${host_cxx}>"
        "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_warnings};-Xcompiler=${through_nvcc}>")
    set_target_properties(${target} PROPERTIES C_STANDARD 23 C_EXTENSIONS OFF
        CXX_STANDARD 23 CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
    target_compile_features(${target} PUBLIC cuda_std_20) # the newest that nvcc 13.0 has
    target_include_directories(${target} SYSTEM PUBLIC ${PIPECC_CUDA_INCLUDES})
endfunction()

# Finds nvcc and NVIDIA's libraries: in a toolkit, a conda environment or pip's wheels.
# To choose for yourself, set CUDACXX, CUDAARCHS and CMAKE_PREFIX_PATH in the environment.

# Sets `result` to the folders that may hold NVIDIA's bin, include and lib, besides nvcc's own.
function(pipecc_cuda_prefixes result)
    set(prefixes $ENV{CUDA_HOME} $ENV{CUDA_PATH})
    if(DEFINED ENV{CONDA_PREFIX})
        file(GLOB targets "$ENV{CONDA_PREFIX}/targets/*")
        list(APPEND prefixes "$ENV{CONDA_PREFIX}" ${targets})
    endif()
    execute_process(COMMAND python3 -c "import sys; print(*filter(None, sys.path), sep=';')"
        OUTPUT_VARIABLE sites OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    foreach(site IN LISTS sites ITEMS "${PIPECC_HOME}/cudnn-frontend")
        file(GLOB wheels "${site}/nvidia/*")
        list(APPEND prefixes ${wheels} "${site}")
    endforeach()
    set(${result} ${prefixes} PARENT_SCOPE)
endfunction()

function(pipecc_find_nvcc)
    if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
        pipecc_cuda_prefixes(prefixes)
        find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda ${prefixes} PATH_SUFFIXES bin)
        if(NOT CMAKE_CUDA_COMPILER)
            message(FATAL_ERROR "These stages are for a GPU, and nvcc was not found. Install the "
                "CUDA toolkit, and put nvcc on PATH or name it in CUDACXX.")
        endif()
    endif()
    set(nvcc "${CMAKE_CUDA_COMPILER}")
    if(NOT nvcc)
        set(nvcc "$ENV{CUDACXX}")
    endif()
    # A wheel keeps in lib what nvcc looks for in lib64.
    cmake_path(GET nvcc PARENT_PATH bin)
    if(EXISTS "${bin}/../lib/libcudart_static.a" AND NOT EXISTS "${bin}/../lib64")
        set(CMAKE_CUDA_FLAGS_INIT "\"-L${bin}/../lib\"" PARENT_SCOPE)
        link_directories("${bin}/../lib")
    endif()
endfunction()

# By number and not as "native", so that a runtime built for one GPU is never taken for another.
function(pipecc_choose_architectures)
    if(DEFINED CMAKE_CUDA_ARCHITECTURES OR DEFINED ENV{CUDAARCHS})
        return()
    endif()
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
        RESULT_VARIABLE status OUTPUT_VARIABLE listed ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" found "${listed}")
    if(status EQUAL 0 AND found)
        list(REMOVE_DUPLICATES found)
        list(TRANSFORM found REPLACE "([0-9]+)\\.([0-9])" "\\1\\2-real")
    else()
        set(found 80-real 90) # with PTX, which later GPUs compile for themselves
    endif()
    set(CMAKE_CUDA_ARCHITECTURES "${found}" CACHE STRING "The GPUs that the stages run on")
endfunction()

# Sets PIPECC_<name>_INCLUDE and PIPECC_<name>_LIBRARY, from one install if it can. A wheel has only
# the file with the version in its name.
function(pipecc_find_cuda_library name header version wheel)
    find_path(PIPECC_${name}_INCLUDE ${header} HINTS ${prefixes} PATH_SUFFIXES include)
    find_library(PIPECC_${name}_LIBRARY NAMES ${name} lib${name}.so.${version} NAMES_PER_DIR
        HINTS "${PIPECC_${name}_INCLUDE}/.." ${prefixes} PATH_SUFFIXES lib64 lib)
    if(NOT PIPECC_${name}_INCLUDE OR NOT PIPECC_${name}_LIBRARY)
        message(FATAL_ERROR "These stages need ${header} and lib${name}.so.${version}, which were "
            "not found. Install them, for example with 'pip install ${wheel}', or add the folder "
            "that holds their include and lib to CMAKE_PREFIX_PATH.")
    endif()
    set(PIPECC_CUDA_INCLUDES ${PIPECC_CUDA_INCLUDES} "${PIPECC_${name}_INCLUDE}" PARENT_SCOPE)
    set(PIPECC_CUDA_LIBRARIES ${PIPECC_CUDA_LIBRARIES} "${PIPECC_${name}_LIBRARY}" PARENT_SCOPE)
endfunction()

# Sets PIPECC_CUDA_INCLUDES and PIPECC_CUDA_LIBRARIES. The CUDA language must be enabled.
function(pipecc_find_cuda_libraries)
    pipecc_cuda_prefixes(prefixes)
    list(TRANSFORM CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES APPEND /.. OUTPUT_VARIABLE own)
    list(PREPEND prefixes ${own})
    string(REGEX MATCH "^[0-9]+" major ${CMAKE_CUDA_COMPILER_VERSION})

    set(PIPECC_CUDA_INCLUDES ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    set(PIPECC_CUDA_LIBRARIES "")
    pipecc_find_cuda_library(cublasLt cublasLt.h ${major} nvidia-cublas)
    pipecc_find_cuda_library(cudnn cudnn.h 9 nvidia-cudnn-cu${major})
    pipecc_find_cuda_library(nvrtc nvrtc.h ${major} nvidia-cuda-nvrtc) # for cudnn-frontend
    pipecc_find_cuda_library(nccl nccl.h 2 nvidia-nccl-cu${major})
    find_path(PIPECC_cudnn_frontend_INCLUDE cudnn_frontend.h
        HINTS ${prefixes} PATH_SUFFIXES include)
    if(NOT PIPECC_cudnn_frontend_INCLUDE)
        message(FATAL_ERROR "These stages need cudnn_frontend.h, which was not found. Run "
            "'pip install nvidia-cudnn-frontend', or 'make cuda' in pipecc's sources.")
    endif()
    list(APPEND PIPECC_CUDA_INCLUDES "${PIPECC_cudnn_frontend_INCLUDE}")
    list(REMOVE_DUPLICATES PIPECC_CUDA_INCLUDES)
    set(PIPECC_CUDA_INCLUDES ${PIPECC_CUDA_INCLUDES} PARENT_SCOPE)
    set(PIPECC_CUDA_LIBRARIES ${PIPECC_CUDA_LIBRARIES} PARENT_SCOPE)
endfunction()

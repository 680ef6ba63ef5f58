# The part of rtlib/ that stages need whatever their target.
set(PIPECC_COMMON_SOURCES
    *.c checkpoint/*.c data/*.c embed/*.c measure/*.c report/*.c tensors/*.c transport/*.c)
set(PIPECC_CUDA_SOURCES cuda/*.c cuda/*.cu cuda/calls/*.c cuda/calls/*.cu)

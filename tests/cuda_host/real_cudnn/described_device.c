/* Lets the calls plan against the real cuDNN with no GPU. cuDNN can plan ahead of time for a device
 * that is only described, so the linker's --wrap puts a description wherever a handle would go.
 * Nothing runs: executing a plan only counts. */
#include "described_device.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/cuda/calls/backend.h"

int described_executions;
int64_t described_workspace_bytes;

static RtDescriptor description;
static int architecture;

void describe_device(int sm)
{
    bool hopper = sm == 90;
    char text[1000];
    snprintf(text, sizeof text,
             "{\"deviceName\": \"%s\", \"deviceVer\": %d, \"multiProcessorCount\": %d,"
             " \"maxSharedMemoryPerBlockOptin\": %d, \"l2CacheSize\": %d,"
             " \"smClockRateKHz\": %d, \"memClockRateKHz\": %d, \"totalGlobalMem\": 85000000000,"
             " \"warpSize\": 32, \"maxSharedMemoryPerBlock\": 49152,"
             " \"reservedSharedMemoryPerBlock\": 1024, \"oversizedSharedMemoryPerBlock\": 0,"
             " \"maxRegistersPerSM\": 65536, \"regsPerBlock\": 65536, \"maxCtasPerSM\": 32,"
             " \"maxThreadsPerBlock\": 1024, \"maxThreadsPerSM\": 2048,"
             " \"maxBlockSize\": [1024, 1024, 64], \"maxGridSize\": [2147483647, 65535, 65535],"
             " \"supportCoopLaunch\": 1, \"pciDeviceId\": 0, \"isTccDriver\": 0,"
             " \"cudaDeviceId\": 0, \"driverVer\": %d}",
             hopper ? "NVIDIA H100" : "NVIDIA A100", sm * 10, hopper ? 132 : 108,
             hopper ? 232448 : 166912, (hopper ? 50 : 40) << 20, hopper ? 1980000 : 1410000,
             hopper ? 2619000 : 1593000, CUDART_VERSION);
    architecture = sm;
    description = rt_backend_new(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    rt_backend_set(description, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                   (int64_t)strlen(text) + 1, text);
    rt_cudnn_check(cudnnBackendFinalize(description), "describing a device");
}

cudnnStatus_t __real_cudnnBackendSetAttribute(RtDescriptor descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void *values);

static cudnnStatus_t set_description(RtDescriptor descriptor, cudnnBackendAttributeName_t name)
{
    return __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                           &description);
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(RtDescriptor descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void *values)
{
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
        return CUDNN_STATUS_SUCCESS;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
        return set_description(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    cudnnStatus_t status = __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
    if (status == CUDNN_STATUS_SUCCESS && name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
        return set_description(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    if (status == CUDNN_STATUS_SUCCESS && name == CUDNN_ATTR_ENGINE_OPERATION_GRAPH)
        return set_description(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP);
    return status;
}

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t *handle)
{
    *handle = (cudnnHandle_t)&architecture;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnGetStream(cudnnHandle_t handle, cudaStream_t *stream)
{
    *stream = NULL;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, RtDescriptor plan, RtDescriptor pack)
{
    described_executions++;
    return CUDNN_STATUS_SUCCESS;
}

cudaError_t __wrap_cudaGetDevice(int *device)
{
    *device = 0;
    return cudaSuccess;
}

cudaError_t __wrap_cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    if (attribute == cudaDevAttrComputeCapabilityMajor)
        *value = architecture / 10;
    else if (attribute == cudaDevAttrComputeCapabilityMinor)
        *value = architecture % 10;
    else
        rt_fail("the described device lacks attribute %d", attribute);
    return cudaSuccess;
}

cudaError_t __wrap_cudaStreamGetCaptureInfo(cudaStream_t stream,
                                            enum cudaStreamCaptureStatus *status, ...)
{
    *status = cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t __wrap_cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream)
{
    return cudaSuccess;
}

/* ---- What the calls need of the runtime ---- */

void *rt_cuda_workspace(const RtFrame *frame, int64_t bytes)
{
    alignas(RT_CUDA_ALIGNMENT) static char untouched;
    described_workspace_bytes = bytes;
    return &untouched;
}

void rt_cudnn_check(cudnnStatus_t status, const char *what)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return;
    char reason[1000];
    cudnnGetLastErrorString(reason, sizeof reason);
    rt_fail("%s: %s: %s", what, cudnnGetErrorString(status), reason);
}

void rt_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

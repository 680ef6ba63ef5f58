/* cuDNN's handle, and its backend descriptors with every status checked. */
#include "rtlib/cuda/calls/backend.h"

cudnnHandle_t rt_cudnn_handle(const RtFrame *frame)
{
    static cudnnHandle_t handle;
    if (!handle)
        rt_cudnn_check(cudnnCreate(&handle), "cudnnCreate");
    rt_cudnn_check(cudnnSetStream(handle, rt_cuda_stream(frame)), "cudnnSetStream");
    return handle;
}

static void check_numbered(cudnnStatus_t status, const char *call, const char *kind, int number)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return;
    RtText what = {0};
    rt_text_append(&what, "%s (%s %d)", call, kind, number);
    rt_cudnn_check(status, what.text);
}

RtDescriptor rt_backend_new(cudnnBackendDescriptorType_t type)
{
    RtDescriptor descriptor = NULL;
    check_numbered(cudnnBackendCreateDescriptor(type, &descriptor), "cudnnBackendCreateDescriptor",
                   "type", type);
    return descriptor;
}

void rt_backend_free(RtDescriptor descriptor)
{
    rt_cudnn_check(cudnnBackendDestroyDescriptor(descriptor), "cudnnBackendDestroyDescriptor");
}

void rt_backend_set(RtDescriptor descriptor, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    check_numbered(cudnnBackendSetAttribute(descriptor, name, type, count, values),
                   "cudnnBackendSetAttribute", "attribute", name);
}

void rt_backend_set_descriptor(RtDescriptor descriptor, cudnnBackendAttributeName_t name,
                               RtDescriptor value)
{
    rt_backend_set(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value);
}

int64_t rt_backend_get(RtDescriptor descriptor, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t capacity, void *values)
{
    int64_t count = 0;
    check_numbered(cudnnBackendGetAttribute(descriptor, name, type, capacity, &count, values),
                   "cudnnBackendGetAttribute", "attribute", name);
    return count;
}

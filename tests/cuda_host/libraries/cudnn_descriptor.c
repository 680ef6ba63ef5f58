/* Making, filling and finalizing the backend descriptors of cuDNN's stand-in. What the manual
 * forbids is a bad parameter. What it allows but few engines take is not supported. */
#include "cudnn_descriptor.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define FORWARD(name) CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##name
#define DATA(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##name
#define FILTER(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##name

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    cudnnBackendDescriptorType_t refers_to; /* if its value is a descriptor */
} Rule;

typedef struct {
    cudnnBackendDescriptorType_t type;
    Rule rules[MOST_ATTRIBUTES]; /* all required, and ended by one of zeros */
} Kind;

#define VALUE(name, type) {name, CUDNN_TYPE_##type, 0}
#define LINK(name, type) {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, CUDNN_BACKEND_##type##_DESCRIPTOR}

/* An operation's rules come in this order after those of X, W and Y. */
enum { WINDOW = ROLES, ALPHA, BETA };

/* The first three are the operations, by the role of their result. */
static const Kind kinds[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {LINK(DATA(DX), TENSOR), LINK(DATA(W), TENSOR), LINK(DATA(DY), TENSOR),
      LINK(DATA(CONV_DESC), CONVOLUTION), VALUE(DATA(ALPHA), FLOAT), VALUE(DATA(BETA), FLOAT)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {LINK(FILTER(X), TENSOR), LINK(FILTER(DW), TENSOR), LINK(FILTER(DY), TENSOR),
      LINK(FILTER(CONV_DESC), CONVOLUTION), VALUE(FILTER(ALPHA), FLOAT),
      VALUE(FILTER(BETA), FLOAT)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {LINK(FORWARD(X), TENSOR), LINK(FORWARD(W), TENSOR), LINK(FORWARD(Y), TENSOR),
      LINK(FORWARD(CONV_DESC), CONVOLUTION), VALUE(FORWARD(ALPHA), FLOAT),
      VALUE(FORWARD(BETA), FLOAT)}},
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
     {VALUE(CUDNN_ATTR_TENSOR_DATA_TYPE, DATA_TYPE), VALUE(CUDNN_ATTR_TENSOR_DIMENSIONS, INT64),
      VALUE(CUDNN_ATTR_TENSOR_STRIDES, INT64), VALUE(CUDNN_ATTR_TENSOR_UNIQUE_ID, INT64),
      VALUE(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, INT64)}},
    {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
     {VALUE(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, DATA_TYPE),
      VALUE(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CONVOLUTION_MODE),
      VALUE(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, INT64),
      VALUE(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, INT64),
      VALUE(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, INT64),
      VALUE(CUDNN_ATTR_CONVOLUTION_DILATIONS, INT64),
      VALUE(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, INT64)}},
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
     {VALUE(CUDNN_ATTR_OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR),
      VALUE(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, HANDLE)}},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
     {LINK(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, OPERATIONGRAPH),
      VALUE(CUDNN_ATTR_ENGINEHEUR_MODE, HEUR_MODE)}},
    {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {LINK(CUDNN_ATTR_ENGINECFG_ENGINE, ENGINE)}},
    {CUDNN_BACKEND_ENGINE_DESCRIPTOR, {LINK(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, OPERATIONGRAPH)}},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
     {LINK(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, ENGINECFG),
      VALUE(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, HANDLE)}},
    {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
     {VALUE(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, INT64),
      VALUE(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, VOID_PTR),
      VALUE(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, VOID_PTR)}},
};

static const Kind *kind_of(cudnnBackendDescriptorType_t type)
{
    for (int i = 0; i < COUNT(kinds); i++)
        if (kinds[i].type == type)
            return &kinds[i];
    host_fail("cuDNN's stand-in lacks descriptor type %d", type);
}

static bool is_operation(const Descriptor *descriptor)
{
    return kind_of(descriptor->type) < kinds + ROLES;
}

const Attribute *host_attribute(const Descriptor *descriptor, cudnnBackendAttributeName_t name)
{
    for (int i = descriptor->n_attributes - 1; i >= 0; i--)
        if (descriptor->attributes[i].name == name)
            return &descriptor->attributes[i];
    return NULL;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor)
{
    Descriptor *made = host_zeros(1, sizeof *made);
    made->type = kind_of(descriptorType)->type;
    *descriptor = made;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements)
{
    Descriptor *owner = descriptor;
    const Rule *rule = kind_of(owner->type)->rules;
    while (rule->name && rule->name != attributeName)
        rule++;
    bool is_list = attributeType == CUDNN_TYPE_INT64 || attributeType == CUDNN_TYPE_VOID_PTR;
    bool is_wide = is_list || attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR ||
                   attributeType == CUDNN_TYPE_HANDLE;
    if (owner->finalized || !rule->name || rule->type != attributeType || elementCount < 1 ||
        elementCount > (is_list ? MOST_VALUES : 1) || owner->n_attributes == MOST_ATTRIBUTES)
        return CUDNN_STATUS_BAD_PARAM;
    Attribute attribute = {.name = attributeName, .count = elementCount};
    memcpy(attribute.integers, arrayOfElements, elementCount * (is_wide ? 8 : 4));
    if (attributeType == CUDNN_TYPE_HANDLE && !attribute.pointers[0])
        return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        const Descriptor *other = attribute.descriptor;
        if (!other->finalized)
            return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
        if (rule->refers_to ? other->type != rule->refers_to : !is_operation(other))
            return CUDNN_STATUS_BAD_PARAM;
        owner->convolution = other->convolution;
        owner->engine = other->engine;
    }
    owner->attributes[owner->n_attributes++] = attribute;
    return CUDNN_STATUS_SUCCESS;
}

static bool is_channels_last(const Descriptor *tensor, int rank, int64_t *elements)
{
    const int64_t *dims = host_attribute(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS)->integers;
    const Attribute *strides = host_attribute(tensor, CUDNN_ATTR_TENSOR_STRIDES);
    bool dense = strides->count == rank + 2 && strides->integers[1] == 1;
    *elements = dims[1];
    for (int axis = rank + 1; axis >= 0; axis -= axis == 2 ? 2 : 1) {
        dense = dense && dims[axis] > 0 && strides->integers[axis] == *elements;
        *elements *= dims[axis];
    }
    return dense && *elements > 0;
}

static cudnnStatus_t read_tensors(HostConvolution *made, const Descriptor *const *tensors, int rank)
{
    const int64_t *dims[ROLES];
    int type = host_attribute(tensors[X], CUDNN_ATTR_TENSOR_DATA_TYPE)->enumerator;
    for (int role = 0; role < ROLES; role++) {
        const Descriptor *tensor = tensors[role];
        if (host_attribute(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS)->count != rank + 2)
            return CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH;
        if (!is_channels_last(tensor, rank, &made->elements[role]))
            return CUDNN_STATUS_NOT_SUPPORTED_LAYOUT;
        if (host_attribute(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE)->enumerator != type ||
            (type != CUDNN_DATA_FLOAT && type != CUDNN_DATA_BFLOAT16))
            return CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE;
        dims[role] = host_attribute(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS)->integers;
        made->identifiers[role] = host_attribute(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID)->integers[0];
        made->alignments[role] =
            host_attribute(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)->integers[0];
        for (int axis = 0, own = rank - MOST_AXES; axis < MOST_AXES; axis++, own++)
            made->extents[role][axis] = own < 0 ? 1 : dims[role][2 + own];
    }
    made->size = type == CUDNN_DATA_FLOAT ? 4 : 2;
    made->rows = dims[X][0];
    made->channels = dims[X][1];
    made->filters = dims[W][0];
    made->groups = made->channels / dims[W][1];
    bool agree = dims[Y][0] == made->rows && dims[Y][1] == made->filters &&
                 made->channels % dims[W][1] == 0 && made->filters % made->groups == 0;
    return agree ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH;
}

static cudnnStatus_t read_window(HostConvolution *made, const Descriptor *window, int rank)
{
    const Attribute *before = host_attribute(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    const Attribute *after = host_attribute(window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
    const Attribute *strides = host_attribute(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    const Attribute *dilations = host_attribute(window, CUDNN_ATTR_CONVOLUTION_DILATIONS);
    if (before->count != rank || after->count != rank || strides->count != rank ||
        dilations->count != rank)
        return CUDNN_STATUS_BAD_PARAM;
    for (int own = 0, axis = MOST_AXES - rank; own < rank; own++, axis++) {
        int64_t padding = made->padding[axis] = before->integers[own];
        int64_t stride = made->strides[axis] = strides->integers[own];
        int64_t dilation = made->dilations[axis] = dilations->integers[own];
        if (padding != after->integers[own])
            return CUDNN_STATUS_NOT_SUPPORTED_PADDING;
        int64_t reach = (made->extents[W][axis] - 1) * dilation + 1;
        int64_t slack = made->extents[X][axis] + 2 * padding - reach;
        if (padding < 0 || stride < 1 || dilation < 1 || slack < 0 ||
            slack / stride + 1 != made->extents[Y][axis])
            return CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH;
    }
    bool usual =
        host_attribute(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)->enumerator == CUDNN_DATA_FLOAT &&
        host_attribute(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE)->enumerator ==
            CUDNN_CROSS_CORRELATION;
    return usual ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

static cudnnStatus_t finalize_operation(Descriptor *operation)
{
    const Kind *kind = kind_of(operation->type);
    const Descriptor *parts[WINDOW + 1];
    for (int i = 0; i <= WINDOW; i++)
        parts[i] = host_attribute(operation, kind->rules[i].name)->descriptor;
    int rank = (int)host_attribute(parts[WINDOW], CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS)->integers[0];
    if (rank < 2 || rank > MOST_AXES ||
        host_attribute(operation, kind->rules[ALPHA].name)->number != 1 ||
        host_attribute(operation, kind->rules[BETA].name)->number != 0)
        return CUDNN_STATUS_NOT_SUPPORTED;
    operation->convolution = (HostConvolution){.result = (int)(kind - kinds)};
    cudnnStatus_t status = read_tensors(&operation->convolution, parts, rank);
    return status ? status : read_window(&operation->convolution, parts[WINDOW], rank);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    Descriptor *own = descriptor;
    for (const Rule *rule = kind_of(own->type)->rules; rule->name; rule++)
        if (own->finalized || !host_attribute(own, rule->name))
            return CUDNN_STATUS_BAD_PARAM;
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    if (is_operation(own))
        status = finalize_operation(own);
    else if (own->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        status = host_engine_status(own->engine);
    own->finalized = status == CUDNN_STATUS_SUCCESS;
    return status;
}

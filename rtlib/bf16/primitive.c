/* Makes and runs oneDNN's primitives, and keeps their weights packed. */
#include "rtlib/bf16/primitive.h"

#include <dnnl_debug.h>
#include <string.h>

#include "rtlib/cpu/work.h"

enum { FROM, TO, WEIGHTS, WORK_SPACE, N_ARGUMENTS };

struct RtPrimitive {
    dnnl_primitive_t code;
    dnnl_exec_arg_t arguments[N_ARGUMENTS];
    int64_t work_bytes, weights_bytes;
    const_dnnl_memory_desc_t weights_order;
    RtPrimitive *packer; /* NULL if the weights are read as they are */
};

/* What follows a cache's header. Calls that share a cache may differ in the order they want. */
typedef struct {
    const_dnnl_memory_desc_t order;
    _Alignas(RT_ALIGNMENT) RtBf16 weights[];
} Packed;

static dnnl_engine_t engine;
static dnnl_stream_t stream;

static void check(dnnl_status_t status)
{
    if (status != dnnl_success)
        rt_fail("oneDNN failed at a bf16 product or convolution: %s", dnnl_status2str(status));
}

/* NULL if oneDNN does not take the strides. With none, it is free to choose the order. */
static dnnl_memory_desc_t order_of(const RtOperand *operand, const int64_t *strides)
{
    dnnl_memory_desc_t order = NULL;
    if (strides)
        dnnl_memory_desc_create_with_strides(&order, operand->rank, operand->dims, operand->type,
                                             strides);
    else
        check(dnnl_memory_desc_create_with_tag(&order, operand->rank, operand->dims, operand->type,
                                               dnnl_format_tag_any));
    return order;
}

static dnnl_primitive_attr_t new_attributes(bool adds)
{
    dnnl_primitive_attr_t attributes;
    check(dnnl_primitive_attr_create(&attributes));
    check(dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user));
    if (adds) {
        dnnl_post_ops_t sum;
        check(dnnl_post_ops_create(&sum));
        check(dnnl_post_ops_append_sum(sum, 1, 0, dnnl_data_type_undef));
        check(dnnl_primitive_attr_set_post_ops(attributes, sum));
        dnnl_post_ops_destroy(sum);
    }
    return attributes;
}

/* The primitive keeps the description, to which its orders belong. */
static RtPrimitive *instantiate(const_dnnl_primitive_desc_t description, int from, int to)
{
    const int roles[N_ARGUMENTS] = {from, to, DNNL_ARG_WEIGHTS, DNNL_ARG_SCRATCHPAD};
    const_dnnl_memory_desc_t orders[N_ARGUMENTS];
    RtPrimitive *primitive = rt_allocate(1, sizeof *primitive);
    check(dnnl_primitive_create(&primitive->code, description));
    check(dnnl_primitive_get_primitive_desc(primitive->code, &description));
    for (int i = 0; i < N_ARGUMENTS; i++) {
        orders[i] = dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, roles[i]);
        primitive->arguments[i].arg = roles[i];
        if (dnnl_memory_desc_get_size(orders[i]) > 0)
            check(dnnl_memory_create(&primitive->arguments[i].memory, orders[i], engine,
                                     DNNL_MEMORY_NONE));
    }
    primitive->work_bytes = (int64_t)dnnl_memory_desc_get_size(orders[WORK_SPACE]);
    primitive->weights_bytes = (int64_t)dnnl_memory_desc_get_size(orders[WEIGHTS]);
    primitive->weights_order = orders[WEIGHTS];
    return primitive;
}

static RtPrimitive *new_packer(const_dnnl_memory_desc_t from, const_dnnl_memory_desc_t to)
{
    dnnl_primitive_attr_t attributes = new_attributes(false);
    dnnl_primitive_desc_t description;
    check(dnnl_reorder_primitive_desc_create(&description, from, engine, to, engine, attributes));
    RtPrimitive *packer = instantiate(description, DNNL_ARG_FROM, DNNL_ARG_TO);
    dnnl_primitive_desc_destroy(description);
    dnnl_primitive_attr_destroy(attributes);
    return packer;
}

static dnnl_status_t describe(dnnl_primitive_desc_t *description, const RtRecipe *recipe,
                              const_dnnl_memory_desc_t input, const_dnnl_memory_desc_t weights,
                              const_dnnl_memory_desc_t result,
                              const_dnnl_primitive_attr_t attributes)
{
    const RtWindow *window = recipe->window;
    if (!window)
        return dnnl_matmul_primitive_desc_create(description, engine, input, weights, NULL, result,
                                                 attributes);
    dnnl_dims_t strides = {0}, gaps = {0}, before = {0}, after = {0};
    for (int axis = 0; axis < window->rank; axis++) {
        strides[axis] = window->stride[axis];
        gaps[axis] = window->dilation[axis] - 1;
        before[axis] = window->before[axis];
        after[axis] = window->after[axis];
    }
    if (recipe->is_gradient)
        return dnnl_convolution_backward_data_primitive_desc_create(
            description, engine, dnnl_convolution_direct, result, weights, input, strides, gaps,
            before, after, NULL, attributes);
    return dnnl_convolution_forward_primitive_desc_create(
        description, engine, dnnl_forward_training, dnnl_convolution_direct, input, weights, NULL,
        result, strides, gaps, before, after, attributes);
}

/* oneDNN's reference code takes nearly anything, but is far slower than widening. */
static bool is_fast(const_dnnl_primitive_desc_t description)
{
    const char *name;
    check(dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name));
    return !strstr(name, "ref");
}

RtPrimitive *rt_primitive_make(const RtRecipe *recipe)
{
    if (!engine) {
        check(dnnl_engine_create(&engine, dnnl_cpu, 0));
        check(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    }
    dnnl_memory_desc_t input = order_of(&recipe->input, recipe->input.strides);
    dnnl_memory_desc_t result = order_of(&recipe->result, recipe->result.strides);
    dnnl_memory_desc_t weights = order_of(&recipe->weights, recipe->weights.strides);
    dnnl_memory_desc_t any_order = order_of(&recipe->weights, NULL);
    dnnl_primitive_attr_t attributes = new_attributes(recipe->adds);
    dnnl_primitive_desc_t description = NULL;
    RtPrimitive *primitive = NULL;
    if (input && weights && result &&
        describe(&description, recipe, input, recipe->packs ? any_order : weights, result,
                 attributes) == dnnl_success &&
        is_fast(description)) {
        primitive = recipe->is_gradient
                        ? instantiate(description, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_SRC)
                        : instantiate(description, DNNL_ARG_SRC, DNNL_ARG_DST);
        if (recipe->packs && !dnnl_memory_desc_equal(weights, primitive->weights_order))
            primitive->packer = new_packer(weights, primitive->weights_order);
    }
    dnnl_primitive_desc_destroy(description);
    dnnl_primitive_attr_destroy(attributes);
    dnnl_memory_desc_destroy(any_order);
    dnnl_memory_desc_destroy(weights);
    dnnl_memory_desc_destroy(result);
    dnnl_memory_desc_destroy(input);
    return primitive;
}

static void execute(const RtPrimitive *primitive, const void *from, const void *weights, void *to)
{
    static RtRoom room;
    void *addresses[N_ARGUMENTS] = {(void *)from, to, (void *)weights,
                                    rt_room(&room, primitive->work_bytes)};
    for (int i = 0; i < N_ARGUMENTS; i++)
        if (primitive->arguments[i].memory)
            check(dnnl_memory_set_data_handle(primitive->arguments[i].memory, addresses[i]));
    check(dnnl_primitive_execute(primitive->code, stream, N_ARGUMENTS, primitive->arguments));
    check(dnnl_stream_wait(stream));
}

static const RtBf16 *packed_weights(const RtFrame *frame, const RtPrimitive *primitive,
                                    const RtBf16 *weights, RtPacking packing, void *cache)
{
    static RtRoom room;
    int64_t bytes = (int64_t)sizeof(Packed) + primitive->weights_bytes;
    bool is_cached = rt_cache_holds(packing, bytes);
    Packed *packed = is_cached ? (void *)rt_cache_contents(cache) : rt_room(&room, bytes);
    if (!is_cached || rt_cache_renew(frame, packing, cache) ||
        !dnnl_memory_desc_equal(packed->order, primitive->weights_order))
        execute(primitive->packer, weights, NULL, packed->weights);
    packed->order = primitive->weights_order;
    return packed->weights;
}

void rt_primitive_run(const RtFrame *frame, const RtPrimitive *primitive, const RtBf16 *input,
                      const RtBf16 *weights, RtPacking packing, void *cache, void *result)
{
    if (primitive->packer)
        weights = packed_weights(frame, primitive, weights, packing, cache);
    execute(primitive, input, weights, result);
}

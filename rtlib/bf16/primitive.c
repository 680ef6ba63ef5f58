/* Makes and runs oneDNN's primitives, and keeps their weights packed. */
#include "rtlib/bf16/primitive.h"

#include <dnnl_debug.h>
#include <omp.h>
#include <string.h>

#include "rtlib/cpu/work.h"

enum { FIRST, SECOND, RESULT, WORK_SPACE, N_ARGUMENTS };
enum { LEAST_GROUP = 16 }; /* channels */

struct RtPrimitive {
    dnnl_primitive_t code;
    int threads; /* that its work space is sized for */
    dnnl_exec_arg_t arguments[N_ARGUMENTS];
    const_dnnl_memory_desc_t orders[N_ARGUMENTS];
    RtPrimitive *packer, *unpacker; /* of the second operand and the result, where they need one */
};

/* What follows a cache's header. Calls that share a cache may differ in the order they want. */
typedef struct {
    const_dnnl_memory_desc_t order;
    alignas(RT_ALIGNMENT) RtBf16 weights[];
} Packed;

static dnnl_engine_t engine;
static dnnl_stream_t stream;

static void check(dnnl_status_t status)
{
    if (status != dnnl_success)
        rt_fail("oneDNN failed at a bf16 product or convolution: %s", dnnl_status2str(status));
}

static int64_t bytes_of(const RtPrimitive *primitive, int argument)
{
    return (int64_t)dnnl_memory_desc_get_size(primitive->orders[argument]);
}

/* NULL if oneDNN does not take the strides. */
static dnnl_memory_desc_t given_order(const RtOperand *x)
{
    dnnl_memory_desc_t order;
    dnnl_status_t status =
        dnnl_memory_desc_create_with_strides(&order, x->rank, x->dims, x->type, x->strides);
    return status == dnnl_success ? order : NULL;
}

static dnnl_memory_desc_t any_order(const RtOperand *x)
{
    dnnl_memory_desc_t order;
    check(dnnl_memory_desc_create_with_tag(&order, x->rank, x->dims, x->type, dnnl_format_tag_any));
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

/* The primitive keeps a description of its own, to which its orders belong. */
static RtPrimitive *instantiate(const_dnnl_primitive_desc_t description, const int *roles)
{
    RtPrimitive *primitive = rt_allocate(1, sizeof *primitive);
    primitive->threads = omp_get_max_threads();
    check(dnnl_primitive_create(&primitive->code, description));
    check(dnnl_primitive_get_primitive_desc(primitive->code, &description));
    for (int i = 0; i < N_ARGUMENTS; i++) {
        dnnl_exec_arg_t *argument = &primitive->arguments[i];
        argument->arg = i == WORK_SPACE ? DNNL_ARG_SCRATCHPAD : roles[i];
        primitive->orders[i] =
            dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, argument->arg);
        if (bytes_of(primitive, i) > 0)
            check(dnnl_memory_create(&argument->memory, primitive->orders[i], engine,
                                     DNNL_MEMORY_NONE));
    }
    return primitive;
}

static RtPrimitive *new_reorder(const_dnnl_memory_desc_t from, const_dnnl_memory_desc_t to,
                                bool adds)
{
    dnnl_primitive_attr_t attributes = new_attributes(adds);
    dnnl_primitive_desc_t description;
    check(dnnl_reorder_primitive_desc_create(&description, from, engine, to, engine, attributes));
    RtPrimitive *reorder =
        instantiate(description, (int[]){DNNL_ARG_FROM, DNNL_ARG_WEIGHTS, DNNL_ARG_TO});
    dnnl_primitive_desc_destroy(description);
    dnnl_primitive_attr_destroy(attributes);
    return reorder;
}

static dnnl_status_t describe(dnnl_primitive_desc_t *description, const RtRecipe *recipe,
                              const_dnnl_memory_desc_t first, const_dnnl_memory_desc_t second,
                              const_dnnl_memory_desc_t result,
                              const_dnnl_primitive_attr_t attributes)
{
    if (recipe->operation == RT_PRODUCT)
        return dnnl_matmul_primitive_desc_create(description, engine, first, second, NULL, result,
                                                 attributes);
    const RtWindow *window = &recipe->conv->window;
    dnnl_dims_t strides = {0}, gaps = {0}, before = {0}, after = {0};
    for (int axis = 0; axis < window->rank; axis++) {
        strides[axis] = window->stride[axis];
        gaps[axis] = window->dilation[axis] - 1;
        before[axis] = window->before[axis];
        after[axis] = window->after[axis];
    }
    if (recipe->operation == RT_INPUT_GRAD)
        return dnnl_convolution_backward_data_primitive_desc_create(
            description, engine, dnnl_convolution_direct, result, second, first, strides, gaps,
            before, after, NULL, attributes);
    if (recipe->operation == RT_FILTER_GRAD)
        return dnnl_convolution_backward_weights_primitive_desc_create(
            description, engine, dnnl_convolution_direct, first, result, NULL, second, strides,
            gaps, before, after, NULL, attributes);
    return dnnl_convolution_forward_primitive_desc_create(
        description, engine, dnnl_forward_training, dnnl_convolution_direct, first, second, NULL,
        result, strides, gaps, before, after, attributes);
}

/* Only oneDNN's depthwise code and its batch-reduce code are used. The rest is no faster than
 * widening, and in 3.13 it can get a filter's gradient wrong if the kernel overhangs the input.
 * The batch-reduce code is slow for groups that do not fill a vector, and can be wrong for a
 * volume of depth 1. */
static bool is_fit(const_dnnl_primitive_desc_t description, const RtConv *conv)
{
    const char *name;
    check(dnnl_primitive_desc_query(description, dnnl_query_impl_info_str, 0, (void *)&name));
    if (!strstr(name, "brg"))
        return strstr(name, "_dw:");
    if (!conv)
        return true;
    const RtWindow *window = &conv->window;
    bool has_small_groups = conv->groups > 1 && window->channels < conv->groups * LEAST_GROUP;
    bool is_flat = window->rank == 3 && (window->in[0] == 1 || window->out[0] == 1);
    return !has_small_groups && !is_flat;
}

/* Takes the first implementation that is fit. */
static RtPrimitive *choose(const RtRecipe *recipe, const_dnnl_memory_desc_t first,
                           const_dnnl_memory_desc_t second, const_dnnl_memory_desc_t result,
                           bool adds)
{
    static const int roles[][WORK_SPACE] = {
        [RT_PRODUCT] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
        [RT_CONVOLUTION] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
        [RT_INPUT_GRAD] = {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC},
        [RT_FILTER_GRAD] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}};
    dnnl_primitive_attr_t attributes = new_attributes(adds);
    dnnl_primitive_desc_t description = NULL;
    dnnl_status_t status = describe(&description, recipe, first, second, result, attributes);
    while (status == dnnl_success && !is_fit(description, recipe->conv))
        status = dnnl_primitive_desc_next_impl(description);
    RtPrimitive *primitive =
        status == dnnl_success ? instantiate(description, roles[recipe->operation]) : NULL;
    dnnl_primitive_desc_destroy(description);
    dnnl_primitive_attr_destroy(attributes);
    return primitive;
}

RtPrimitive *rt_primitive_make(const RtRecipe *recipe)
{
    if (!engine) {
        check(dnnl_engine_create(&engine, dnnl_cpu, 0));
        check(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    }
    /* A filter's gradient comes in oneDNN's order, and cannot be added. Unpacking mends both. */
    bool unpacks = recipe->operation == RT_FILTER_GRAD;
    dnnl_memory_desc_t first = given_order(&recipe->first), second = given_order(&recipe->second);
    dnnl_memory_desc_t result = given_order(&recipe->result);
    dnnl_memory_desc_t any = any_order(unpacks ? &recipe->result : &recipe->second);
    RtPrimitive *primitive = NULL;
    if (first && second && result)
        primitive = choose(recipe, first, recipe->packs ? any : second, unpacks ? any : result,
                           recipe->adds && !unpacks);
    if (primitive && recipe->packs && !dnnl_memory_desc_equal(second, primitive->orders[SECOND]))
        primitive->packer = new_reorder(second, primitive->orders[SECOND], false);
    if (primitive && unpacks)
        primitive->unpacker = new_reorder(primitive->orders[RESULT], result, recipe->adds);
    dnnl_memory_desc_destroy(any);
    dnnl_memory_desc_destroy(result);
    dnnl_memory_desc_destroy(second);
    dnnl_memory_desc_destroy(first);
    return primitive;
}

static void execute(const RtPrimitive *primitive, const void *first, const void *second,
                    void *result)
{
    static RtRoom room;
    if (omp_get_max_threads() != primitive->threads)
        rt_fail("a bf16 model must keep the threads that it first had in this process: %d, not %d",
                primitive->threads, omp_get_max_threads());
    void *addresses[N_ARGUMENTS] = {(void *)first, (void *)second, result,
                                    rt_room(&room, bytes_of(primitive, WORK_SPACE))};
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
    int64_t bytes = (int64_t)sizeof(Packed) + bytes_of(primitive, SECOND);
    bool is_cached = rt_cache_holds(packing, bytes);
    Packed *packed = is_cached ? (void *)rt_cache_contents(cache) : rt_room(&room, bytes);
    if (!is_cached || rt_cache_renew(frame, packing, cache) ||
        !dnnl_memory_desc_equal(packed->order, primitive->orders[SECOND]))
        execute(primitive->packer, weights, NULL, packed->weights);
    packed->order = primitive->orders[SECOND];
    return packed->weights;
}

void rt_primitive_run(const RtFrame *frame, const RtPrimitive *primitive, const RtBf16 *first,
                      const RtBf16 *second, RtPacking packing, void *cache, void *result)
{
    static RtRoom room;
    if (primitive->packer)
        second = packed_weights(frame, primitive, second, packing, cache);
    void *raw = primitive->unpacker ? rt_room(&room, bytes_of(primitive, RESULT)) : result;
    execute(primitive, first, second, raw);
    if (primitive->unpacker)
        execute(primitive->unpacker, raw, NULL, result);
}

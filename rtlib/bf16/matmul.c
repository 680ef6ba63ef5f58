/* Matrix products in bf16: by oneDNN, or else by the float32 call on widened operands. */
#include <string.h>

#include "rtlib/bf16/convert.h"
#include "rtlib/bf16/primitive.h"
#include "rtlib/cpu/work.h"

enum { MOST_CACHED_FLOATS = 1 << 22 };

typedef struct {
    RtOperand a, b, c;
    bool swapped; /* a column-major result is computed as its transpose */
    RtPrimitive *primitive;
    RtMatMul wide;
} State;

/* ---- Operands ---- */

static bool is_column_major(const RtOperand *x)
{
    return x->strides[x->rank - 1] != 1;
}

static RtOperand transposed(const RtOperand *x)
{
    RtOperand flipped = *x;
    for (int i = 1; i <= 2; i++) {
        flipped.dims[x->rank - i] = x->dims[x->rank - 3 + i];
        flipped.strides[x->rank - i] = x->strides[x->rank - 3 + i];
    }
    return flipped;
}

/* An axis along which the operand repeats gets one element. Such axes come with any stride, but
 * oneDNN reads the order from the strides, so they get those of a row-major array. */
static RtOperand with_plain_strides(RtOperand x)
{
    for (int64_t axis = x.rank - 1, span = 1; axis >= 0; axis--) {
        if (axis < x.rank - 2 && x.strides[axis] == 0)
            x.dims[axis] = 1;
        if (x.dims[axis] == 1)
            x.strides[axis] = span;
        span = rt_most(span, x.dims[axis] * x.strides[axis]);
    }
    return x;
}

static RtOperand operand(const RtMatMul *product, int64_t rows, int64_t columns,
                         const int64_t *strides, bool swapped)
{
    RtOperand x = {.rank = product->rank, .type = dnnl_bf16};
    memcpy(x.dims, product->dims, sizeof product->dims);
    memcpy(x.strides, strides, sizeof product->dims);
    x.dims[x.rank - 2] = rows;
    x.dims[x.rank - 1] = columns;
    return with_plain_strides(swapped ? transposed(&x) : x);
}

/* ---- In float32, on dense copies that keep each operand's contiguous axis ---- */

static void set_dense_strides(const RtOperand *x, int64_t *strides)
{
    int last = x->rank - 1;
    strides[last] = is_column_major(x) ? x->dims[last - 1] : 1;
    strides[last - 1] = is_column_major(x) ? 1 : x->dims[last];
    for (int64_t axis = last - 2, span = x->dims[last] * x->dims[last - 1]; axis >= 0; axis--) {
        strides[axis] = x->dims[axis] == 1 ? 0 : span;
        span *= x->dims[axis];
    }
}

/* Where one of the contiguous lines of a row-major operand starts. */
static int64_t line_start(const RtOperand *x, int64_t line)
{
    int64_t start = 0;
    for (int axis = x->rank - 2; axis >= 0; line /= x->dims[axis--])
        start += line % x->dims[axis] * x->strides[axis];
    return start;
}

static const float *widened(RtWideRoom room, const RtOperand *x, const RtBf16 *values)
{
    RtOperand lines = is_column_major(x) ? transposed(x) : *x;
    int64_t count = rt_operand_count(x), length = lines.dims[x->rank - 1];
    float *wide = rt_wide_room(room, count);
    for (int64_t line = 0; line * length < count; line++)
        rt_widen(wide + line * length, values + line_start(&lines, line), length);
    return wide;
}

static void narrow_result(const RtOperand *c, RtBf16 *values, const float *wide)
{
    int64_t count = rt_operand_count(c), length = c->dims[c->rank - 1];
    for (int64_t line = 0; line * length < count; line++)
        rt_narrow(values + line_start(c, line), wide + line * length, length);
}

static RtMatMul wide_product(const State *state, bool add)
{
    RtMatMul wide = {.rank = state->c.rank, .inner = state->a.dims[state->a.rank - 1], .add = add};
    memcpy(wide.dims, state->c.dims, sizeof wide.dims);
    set_dense_strides(&state->a, wide.a);
    set_dense_strides(&state->b, wide.b);
    if (state->c.type == dnnl_f32)
        memcpy(wide.c, state->c.strides, sizeof wide.c);
    else
        set_dense_strides(&state->c, wide.c);
    return wide;
}

static void multiply_widened(const RtFrame *frame, State *state, const RtBf16 *a, const RtBf16 *b,
                             void *c)
{
    float *sums =
        state->c.type == dnnl_f32 ? c : rt_wide_room(RT_WIDE_RESULT, rt_operand_count(&state->c));
    rt_matmul(frame, &state->wide, widened(RT_WIDE_FIRST, &state->a, a),
              widened(RT_WIDE_SECOND, &state->b, b), NULL, sums);
    if (sums != c)
        narrow_result(&state->c, c, sums);
}

/* ---- The call ---- */

static State *new_state(const RtMatMul *product)
{
    int last = product->rank - 1;
    int64_t rows = product->dims[last - 1], columns = product->dims[last];
    bool swapped = columns > 1 && product->c[last] != 1;
    RtOperand a = operand(product, rows, product->inner, product->a, swapped);
    RtOperand b = operand(product, product->inner, columns, product->b, swapped);
    State *state = rt_allocate(1, sizeof *state);
    *state = (State){.a = swapped ? b : a,
                     .b = swapped ? a : b,
                     .c = operand(product, rows, columns, product->c, swapped),
                     .swapped = swapped};
    if (product->numbers == RT_NUMBERS_BF16_TO_F32)
        state->c.type = dnnl_f32;
    state->wide = wide_product(state, product->add);
    state->primitive =
        rt_primitive_make(&(RtRecipe){.operation = RT_PRODUCT,
                                      .first = state->a,
                                      .second = state->b,
                                      .result = state->c,
                                      .packs = product->packing.time != RT_PACK_NEVER && !swapped,
                                      .adds = product->add});
    return state;
}

static void read_lines(const void *sums, int64_t first, int64_t end)
{
    for (int64_t line = first; line < end; line++)
        (void)((const volatile float *)sums)[line * RT_LINE];
}

/* A weight's gradient is rarely in the processor's cache. oneDNN would fetch it tile by tile and
 * wait each time, where reading it in order is quick. */
static void warm_up(const RtOperand *c, const float *sums)
{
    int64_t count = rt_operand_count(c);
    if (count <= MOST_CACHED_FLOATS)
        rt_share_out(read_lines, sums, count / RT_LINE, count);
}

void rt_matmul_bf16(const RtFrame *frame, RtMatMul *product, const RtBf16 *a, const RtBf16 *b,
                    void *cache, void *c)
{
    if (!product->state)
        product->state = new_state(product);
    State *state = product->state;
    const RtBf16 *left = state->swapped ? b : a, *right = state->swapped ? a : b;
    if (state->primitive && product->add)
        warm_up(&state->c, c);
    if (state->primitive)
        rt_primitive_run(frame, state->primitive, left, right, product->packing, cache, c);
    else
        multiply_widened(frame, state, left, right, c);
}

/* Rounding to bf16, and the bf16 calls against their float32 namesakes, with oneDNN held to each
 * of several instruction sets. */
#include "rtlib/bf16/convert.h"
#include "tests/unit/runtime_cpu.h"

enum { PRODUCTS = 120, CONVOLUTIONS = 30 };

static RtBf16 rounded(uint32_t bits)
{
    return rt_to_bf16((RtBits){.bits = bits}.real);
}

static void test_rounding(void)
{
    for (uint32_t half = 0; half <= UINT16_MAX; half++) {
        uint32_t bits = half << 16;
        if (!isfinite(rt_from_bf16((RtBf16)half))) {
            CHECK(isnan(rt_from_bf16(rounded(bits | 1))));
            CHECK(isnan(rt_from_bf16(rounded(bits | 0xffff))));
            continue;
        }
        CHECK(rounded(bits) == half && rounded(bits | 0x7fff) == half);
        CHECK(rounded(bits | 0x8000) == half + half % 2 && rounded(bits | 0x8001) == half + 1);
    }
    CHECK(rt_from_bf16(0x3fc0) == 1.5f && rt_from_bf16(rt_to_bf16(-INFINITY)) == -INFINITY);
}

/* The same values in both precisions, with nothing to spare after either. */
typedef struct {
    float *wide;
    RtBf16 *narrow;
    int64_t count;
} Array;

static void settle(Array array)
{
    rt_narrow(array.narrow, array.wide, array.count);
    rt_widen(array.wide, array.narrow, array.count);
}

static Array new_array(int64_t count)
{
    Array array = {new_floats(count), (RtBf16 *)rt_allocate(count + 1, sizeof(RtBf16)) + 1, count};
    settle(array);
    return array;
}

static void free_array(Array array)
{
    free_floats(array.wide);
    free(array.narrow - 1);
}

/* Where a bf16 call is to write: it holds what `wanted` does before the float32 call. */
static void *copy_of(Array wanted, RtNumbers numbers)
{
    bool is_narrow = numbers == RT_NUMBERS_BF16;
    size_t size = is_narrow ? sizeof(RtBf16) : sizeof(float);
    fill(wanted.wide, wanted.count);
    settle(wanted);
    return memcpy(rt_allocate(wanted.count, size),
                  is_narrow ? (void *)wanted.narrow : (void *)wanted.wide, wanted.count * size);
}

/* The sums are as good as float32's, and only a narrow result is rounded. Frees `found`. */
static void check_result(void *found, Array wanted, RtNumbers numbers, int64_t terms)
{
    bool is_narrow = numbers == RT_NUMBERS_BF16;
    for (int64_t i = 0; i < wanted.count; i++) {
        float value = is_narrow ? rt_from_bf16(((RtBf16 *)found)[i]) : ((float *)found)[i];
        double rounding = is_narrow ? fabs((double)wanted.wide[i]) / 256 : 0;
        CHECK(fabs((double)value - wanted.wide[i]) <= 2e-5 * sqrt((double)terms) + rounding);
    }
    free(found);
}

/* Either axis of the matrix is contiguous, and the next may be a leading one, as with the heads of
 * attention. Returns the elements that it spans. */
static int64_t lay_out(const RtMatMul *p, int64_t rows, int64_t columns, bool may_repeat,
                       int64_t *strides)
{
    int last = p->rank - 1, inner = last - (int)draw(0, 1), outer = 2 * last - 1 - inner;
    bool interleaved = p->rank > 2 && draw(0, 1);
    int order[] = {inner, interleaved ? last - 2 : outer, interleaved ? outer : last - 2, 0};
    int64_t span = 1, step = 1;
    for (const int *axis = order; axis < order + p->rank; axis++) {
        int64_t extent = *axis == last ? columns : *axis == last - 1 ? rows : p->dims[*axis];
        strides[*axis] = *axis < last - 1 && may_repeat && !draw(0, 3) ? 0 : step;
        if (extent == 1)
            strides[*axis] = draw(0, 99);
        span += (extent - 1) * strides[*axis];
        step = span + (span == 1 || draw(0, 2) ? 0 : draw(1, 5));
    }
    return span;
}

static void test_product(RtMatMul *p)
{
    p->rank = (int)rt_most(draw(0, 4), 2);
    int64_t sizes[3];
    for (int i = 0; i < 3; i++)
        sizes[i] = draw(0, 5) ? draw(2, 70) : 1;
    sizes[draw(0, 2)] *= p->rank == 2 ? draw(1, 20) : 1;
    p->dims[0] = draw(1, 3);
    p->dims[1] = draw(1, 3);
    memcpy(p->dims + p->rank - 2, sizes, 2 * sizeof *sizes);
    p->inner = sizes[2];
    p->numbers = draw(0, 1) ? RT_NUMBERS_BF16 : RT_NUMBERS_BF16_TO_F32;
    p->add = p->numbers == RT_NUMBERS_BF16_TO_F32 && draw(0, 1);
    Array a = new_array(lay_out(p, sizes[0], p->inner, true, p->a));
    Array b = new_array(lay_out(p, p->inner, sizes[1], true, p->b));
    Array c = new_array(lay_out(p, sizes[0], sizes[1], false, p->c));
    RtMatMul wide = *p;
    wide.numbers = RT_NUMBERS_F32;
    if (p->rank == 2)
        p->packing = draw_packing((p->inner + 64) * (sizes[1] + 64));
    void *cache = new_cache(p->packing);
    for (int call = 0; call < 3; call++) {
        RtFrame frame = start_call(call, p->packing, b.wide, b.count);
        settle(b);
        void *found = copy_of(c, p->numbers);
        rt_matmul_bf16(&frame, p, a.narrow, b.narrow, cache, found);
        rt_matmul(&frame, &wide, a.wide, b.wide, NULL, c.wide);
        check_result(found, c, p->numbers, p->inner); /* and the gaps keep their values */
    }
    free(cache);
    free_array(a);
    free_array(b);
    free_array(c);
}

/* oneDNN packs weights in an order that depends on the other operand too. */
static void test_shared_cache(void)
{
    enum { SIZE = 200, BYTES = 1 << 18 };
    static const int64_t rows[] = {1, 3, SIZE};
    static RtMatMul products[COUNT(rows)];
    Array a = new_array(SIZE * SIZE), b = new_array(SIZE * SIZE), c = new_array(SIZE * SIZE);
    void *cache = new_cache((RtPacking){RT_PACK_ONCE, BYTES});
    for (int i = 0; i < COUNT(rows); i++) {
        RtMatMul wide = {2, {rows[i], SIZE}, SIZE, .a = {SIZE, 1}, .b = {SIZE, 1}, .c = {SIZE, 1}};
        products[i] = wide;
        products[i].numbers = RT_NUMBERS_BF16;
        products[i].packing = (RtPacking){RT_PACK_ONCE, BYTES};
        void *found = copy_of(c, RT_NUMBERS_BF16);
        rt_matmul_bf16(&(RtFrame){0}, &products[i], a.narrow, b.narrow, cache, found);
        rt_matmul(&(RtFrame){0}, &wide, a.wide, b.wide, NULL, c.wide);
        check_result(found, c, RT_NUMBERS_BF16, SIZE);
    }
    free(cache);
    free_array(c);
    free_array(b);
    free_array(a);
}

enum { FORWARD, INPUT_GRAD, FILTER_GRAD, CALLS };

static RtConv draw_conv(void)
{
    bool is_depthwise = !draw(0, 3);
    int64_t groups = is_depthwise ? draw(2, 100) : rt_most(draw(-2, 3), 1);
    int64_t most = is_depthwise ? 1 : draw(0, 1) ? 9 : 70;
    RtConv wide = {.window = draw_window(groups * draw(1, most), false), .groups = groups};
    wide.filters = groups * draw(1, most);
    wide.window.rows *= most == 9 ? 1 : draw(1, 4);
    wide.add = draw(0, 1);
    return wide;
}

static void test_conv(RtConv wide, RtConv convs[CALLS])
{
    int64_t groups = wide.groups;
    int64_t taps = volume(wide.window.rank, wide.window.kernel);
    int64_t depth = taps * wide.window.channels / groups;
    int64_t inputs = wide.window.rows * volume(wide.window.rank, wide.window.in);
    int64_t outputs = wide.window.rows * volume(wide.window.rank, wide.window.out);
    RtPacking packing = draw_packing(taps * 3 * 128 * 128);
    for (int i = 0; i < CALLS; i++) {
        convs[i] = wide;
        convs[i].numbers = RT_NUMBERS_BF16;
        convs[i].packing = packing;
    }
    RtNumbers sums = wide.add || draw(0, 1) ? RT_NUMBERS_BF16_TO_F32 : RT_NUMBERS_BF16;
    convs[FILTER_GRAD].numbers = sums;
    Array x = new_array(inputs * wide.window.channels), w = new_array(depth * wide.filters),
          dy = new_array(outputs * wide.filters);
    Array dx = new_array(x.count), dw = new_array(w.count), y = new_array(dy.count);
    void *caches[] = {new_cache(packing), new_cache(packing)};
    for (int call = 0; call < 3; call++) {
        RtFrame frame = start_call(call, packing, w.wide, w.count);
        settle(w);
        void *found = copy_of(y, RT_NUMBERS_BF16);
        rt_conv_bf16(&frame, &convs[FORWARD], x.narrow, w.narrow, caches[0], found);
        rt_conv(&frame, &wide, x.wide, w.wide, NULL, y.wide);
        check_result(found, y, RT_NUMBERS_BF16, depth);

        found = copy_of(dx, RT_NUMBERS_BF16);
        rt_conv_input_grad_bf16(&frame, &convs[INPUT_GRAD], dy.narrow, w.narrow, caches[1], found);
        rt_conv_input_grad(&frame, &wide, dy.wide, w.wide, NULL, dx.wide);
        check_result(found, dx, RT_NUMBERS_BF16, taps * wide.filters);

        found = copy_of(dw, sums);
        rt_conv_filter_grad_bf16(&frame, &convs[FILTER_GRAD], x.narrow, dy.narrow, found);
        rt_conv_filter_grad(&frame, &wide, x.wide, dy.wide, dw.wide);
        check_result(found, dw, sums, outputs);
    }
    free(caches[0]);
    free(caches[1]);
    for (const Array *array = (Array[]){x, w, dy, dx, dw, y, {0}}; array->count; array++)
        free_array(*array);
}

/* Some of oneDNN 3.13's code gets these wrong. The lists of a window are in, out, kernel, stride,
 * dilation, before and after. */
static const RtConv misjudged[] = {
    {{1, 12, 46, {1}, {1}, {3}, {3}, {1}, {2}, {0}}, .filters = 46, .groups = 46},
    {{3, 3, 1, {1, 2, 4}, {1, 2, 5}, {2, 1, 2}, {1, 1, 1}, {1, 1, 1}, {1, 0, 1}, {0, 0, 1}},
     .filters = 9,
     .groups = 1},
};

static void test_calls(void)
{
    static RtMatMul products[PRODUCTS];
    static RtConv convs[CONVOLUTIONS + COUNT(misjudged)][CALLS];
    test_shared_cache();
    for (int i = 0; i < PRODUCTS; i++) {
        omp_set_num_threads(1 + i % 2);
        test_product(&products[i]);
    }
    for (int i = 0; i < CONVOLUTIONS; i++) {
        omp_set_num_threads(1 + i % 2);
        test_conv(draw_conv(), convs[i]);
    }
    for (int i = 0; i < COUNT(misjudged); i++)
        test_conv(misjudged[i], convs[CONVOLUTIONS + i]);
}

/* oneDNN reads its limit once, so each takes a process. Plain AVX-512 has depthwise code. */
int main(void)
{
    static const char *const limits[] = {"DEFAULT", "AVX512_CORE", "AVX2"};
    test_rounding();
    for (int i = 0; i < COUNT(limits); i++) {
        pid_t child = fork();
        if (child == 0) {
            setenv("ONEDNN_MAX_CPU_ISA", limits[i], 1);
            test_calls();
            return 0;
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    return 0;
}

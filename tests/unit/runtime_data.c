/* Data files: conversion by value, the order of rows, and the message for each kind of damage. */
#include <zlib.h>

#include "rtlib/data.h"
#include "rtlib/shuffle.h"
#include "tests/unit/runtime_test.h"

static const RtInput inputs[] = {
    {"x", {RT_F32, 3, {2, 1, 2}}, true},
    {"label", {RT_I32, 1, {2}}, true},
};
static const int both[] = {0, 1};
static const RtPlan plan = {
    .microbatch = 2,
    .n_inputs = 2,
    .inputs = inputs,
    .tasks = {[RT_TRAIN] = {.microbatches = 1, .n_inputs = 2, .inputs = both},
              [RT_EVALUATE] = {.microbatches = 2, .n_inputs = 2, .inputs = both},
              [RT_PREDICT] = {.microbatches = 1, .n_inputs = 1, .inputs = both}},
};

static RtData open_data(RtTask task, const char *flags)
{
    static Words line;
    split(&line, flags);
    RtOptions options = rt_options_parse(line.count, line.words);
    RtData data = rt_data_open(&plan, task, &options);
    rt_options_free(&options);
    return data;
}

static bool refused(const char *flags, const char *message)
{
    pid_t child = start_child();
    if (child == 0) {
        open_data(RT_TRAIN, flags);
        _exit(0);
    }
    return finish_child(child) == 1 && said(message);
}

static float as_float(const char *format, const void *bytes)
{
    RtArray array = {.format = rt_format_named(format), .bytes = bytes};
    float value;
    rt_array_check_values(&array, RT_F32);
    rt_array_read(&array, 0, 1, RT_F32, &value);
    return value;
}

static void test_conversions(void)
{
    CHECK(as_float("F16", &(uint16_t){0xc500}) == -5);
    CHECK(as_float("F16", &(uint16_t){0x0003}) == 0x3p-24f);
    CHECK(as_float("F16", &(uint16_t){0x7c00}) == INFINITY);
    CHECK(as_float("BF16", &(uint16_t){0x3fc0}) == 1.5f);
    CHECK(as_float("F64", &(double){0.1}) == 0.1f);
    CHECK(as_float("I8", &(int8_t){-3}) == -3);
    CHECK(as_float("U8", &(uint8_t){200}) == 200);
    CHECK(as_float("BOOL", &(uint8_t){7}) == 1);
    CHECK(as_float("I64", &(int64_t){INT64_C(1) << 40}) == 0x1p40f);
}

/* Against the definition, for every half, and in a loop long enough to be vectorised. */
static void test_every_half(void)
{
    static uint16_t halves[1 << 16];
    static float values[1 << 16];
    for (int i = 0; i < COUNT(halves); i++)
        halves[i] = i;
    RtArray array = {.format = rt_format_named("F16"), .bytes = (const char *)halves};
    rt_array_read(&array, 0, COUNT(halves), RT_F32, values);
    for (int i = 0; i < COUNT(halves); i++) {
        int exponent = i >> 10 & 31, fraction = i & 1023;
        float size = exponent == 31 ? INFINITY
                     : exponent     ? ldexpf(1024 + fraction, exponent - 25)
                                    : ldexpf(fraction, -24);
        CHECK(exponent == 31 && fraction ? isnan(values[i]) : fabsf(values[i]) == size);
        CHECK(!!signbit(values[i]) == i >> 15);
    }
}

static bool converts(const char *format, const void *bytes, RtElement element)
{
    pid_t child = start_child();
    if (child == 0) {
        RtArray array = {"file", "x", rt_format_named(format), .bytes = bytes};
        rt_array_check_values(&array, element);
        _exit(0);
    }
    int status = finish_child(child);
    CHECK(status == 0 || said("cannot hold"));
    return status == 0;
}

static void test_integers_never_change(void)
{
    CHECK(converts("I32", &(int32_t){1 << 24}, RT_F32));
    CHECK(!converts("I32", &(int32_t){(1 << 24) + 1}, RT_F32));
    CHECK(converts("I64", &(int64_t){INT32_MIN}, RT_I32));
    CHECK(!converts("I64", &(int64_t){INT32_MIN - INT64_C(1)}, RT_I32));
    CHECK(!converts("U32", &(uint32_t){UINT32_MAX}, RT_I32));
    CHECK(converts("U64", &(uint64_t){INT64_MAX}, RT_I64));
    CHECK(!converts("U64", &(uint64_t){UINT64_MAX}, RT_I64));
    CHECK(converts("F64", &(double){-100}, RT_I64));
    CHECK(!converts("F64", &(double){0x1p63}, RT_I64));
    CHECK(!converts("F32", &(float){NAN}, RT_I32));
    CHECK(!converts("F32", &(float){0.5f}, RT_BOOL));
    CHECK(!converts("I8", &(int8_t){-1}, RT_BOOL));
    CHECK(converts("U8", &(uint8_t){1}, RT_BOOL));
}

static const unsigned char images[] = {0, 0, 8, 2, 0, 0, 0, 3, 0, 0, 0, 2, 1, 2, 3, 4, 5, 250};
static const unsigned char labels[] = {0, 0, 11, 1, 0, 0, 0, 3, 1, 2, 0, 7, 255, 254};

static void test_idx_and_padding(void)
{
    gzFile zipped = gzopen("images.gz", "wb");
    CHECK(gzwrite(zipped, images, sizeof images) > 0 && gzclose(zipped) == Z_OK);
    write_file("labels", labels, sizeof labels);

    RtData data =
        open_data(RT_EVALUATE, "--steps 0 --eval-data x=images.gz --eval-data label=labels");
    CHECK(data.steps == 2 && data.total_weight == 1.5f);
    CHECK(rt_data_weight(&data, 0, 1) == 1 && rt_data_weight(&data, 1, 0) == -0.5f);
    CHECK(rt_data_weight(&data, 1, 1) == 0);
    float x[4];
    int32_t label[2];
    rt_data_read(&data, 0, 1, 0, x);
    rt_data_read(&data, 0, 1, 1, label);
    CHECK(x[0] == 5 && x[1] == 250 && x[2] == 1 && x[3] == 2 && label[0] == -2 && label[1] == 258);
    rt_data_close(&data);

    data = open_data(RT_PREDICT, "--data x=images.gz");
    CHECK(data.steps == 2 && rt_data_weight(&data, 1, 0) == 1);
    rt_data_close(&data);
}

static void test_bad_idx(void)
{
    CHECK(refused("--data images.gz", "give an IDX file as NAME=FILE"));
    CHECK(refused("--data x=images.gz", "no tensor 'label', which the model needs as i32[rows]"));
    CHECK(refused("--data y=labels", "its inputs are 'x', 'label'"));
    CHECK(refused("--data x=labels", "labels: tensor 'x' is i16[3], but the model needs f32[rows"));
    CHECK(refused("--data label=labels --data label=labels", "give it once"));
    CHECK(refused("--data x=nowhere", "nowhere: cannot read it"));
    CHECK(refused("--data x=.", "this folder has no .safetensors"));
    write_file("short", images, sizeof images - 1);
    CHECK(refused("--data x=short", "cut short"));
    write_file("text", "hello", 5);
    CHECK(refused("--data x=text", "is not safetensors, .npy, .npz or IDX"));
    CHECK(truncate("images.gz", 20) == 0);
    CHECK(refused("--data x=images.gz", "images.gz: unexpected end of file"));
}

#define X "'x':{'dtype':'U8','shape':[2,2],'data_offsets':[0,4]}"
#define LABEL(dtype, shape, offsets)                                                               \
    "{" X ",'label':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}}"

static void test_bad_safetensors(void)
{
    static const char *const cases[][2] = {
        {"[]", "not a JSON object"},
        {"{" X, "not a JSON object"},
        {"{" X "," X "}", "duplicate"},
        {"{'x':3}", "tensor 'x' needs a dtype"},
        {"{" X "}", "found 'x'"},
        {LABEL("I64", "[2]", "[8,2400]"), "cut short"},
        {LABEL("I64", "[2]", "[-8,8]"), "damaged"},
        {LABEL("I64", "[2]", "[0,8]"), "does not match the 8 bytes"},
        {LABEL("I64", "[4294967296,4294967296]", "[0,0]"), "does not match"},
        {LABEL("I64", "[-2]", "[0,16]"), "axis 0 of its shape"},
        {LABEL("F8_E4M3", "[2]", "[0,2]"), "has dtype F8_E4M3"},
        {LABEL("U8", "[3]", "[0,3]"), "has 3 rows, but 'x' in bad has 2"},
        {LABEL("U8", "[]", "[0,1]"), "is u8[], but the model needs i32[rows]"},
        {LABEL("I64", "[2]", "[0,16]"), "cannot hold its element 1, 4294967296"},
        {LABEL("F32", "[2]", "[16,24]"), "cannot hold its element 0, 1.5"},
        {"{'x':{'dtype':'U8','shape':[1,2],'data_offsets':[0,2]},"
         "'label':{'dtype':'U8','shape':[1],'data_offsets':[0,1]}}",
         "1 rows, fewer than one batch of 2"},
    };
    const int64_t bytes[] = {1, INT64_C(1) << 32, 0x3fc00000};
    for (int i = 0; i < COUNT(cases); i++) {
        write_safetensors("bad", cases[i][0], bytes, sizeof bytes);
        CHECK(refused("--data bad", cases[i][1]));
    }
    write_file("empty", "", 0);
    CHECK(refused("--data empty", "only 0 bytes"));
}

static void test_shuffle_is_a_permutation(void)
{
    for (int rows = 1; rows < 5000; rows += 1 + rows / 3) {
        bool seen[5000] = {false};
        for (int position = 0; position < rows; position++) {
            int64_t row = rt_shuffled_row(7, rows, rows, position);
            CHECK(row >= 0 && row < rows && !seen[row]);
            seen[row] = true;
        }
    }
}

static void test_shuffle_is_even(void)
{
    enum { ORDERS = 24, EACH = 500 };
    int counts[4 * 4 * 4] = {0}, orders = 0;
    for (int epoch = 0; epoch < ORDERS * EACH; epoch++)
        counts[rt_shuffled_row(0, epoch, 4, 0) * 16 + rt_shuffled_row(0, epoch, 4, 1) * 4 +
               rt_shuffled_row(0, epoch, 4, 2)]++;
    double chi_square = 0;
    for (int i = 0; i < COUNT(counts); i++) {
        orders += counts[i] > 0;
        chi_square += counts[i] ? pow(counts[i] - EACH, 2) / EACH : 0;
    }
    CHECK(orders == ORDERS && chi_square < 50); /* one in a thousand, for 23 degrees of freedom */
    CHECK(rt_shuffled_row(0, 0, 1 << 30, 0) != rt_shuffled_row(1, 0, 1 << 30, 0));
}

/* Losing whole pages raises a signal. Losing part of the last one does not. */
static void test_file_cut_while_in_use(void)
{
    static char bytes[20000];
    memset(bytes, 1, sizeof bytes);
    for (int size = 0; size < (int)sizeof bytes; size += sizeof bytes - 1) {
        write_safetensors("cut", "{'x':{'dtype':'U8','shape':[10000,2],'data_offsets':[0,20000]}}",
                          bytes, sizeof bytes);
        pid_t child = start_child();
        if (child == 0) {
            RtData data = open_data(RT_PREDICT, "--data cut");
            float x[4];
            CHECK(truncate("cut", size) == 0);
            rt_data_read(&data, data.steps - 1, 0, 0, x);
            _exit(0);
        }
        CHECK(finish_child(child) == 1 && said("cut: it was cut short"));
    }
}

int main(void)
{
    enter_new_folder();
    test_conversions();
    test_every_half();
    test_integers_never_change();
    test_idx_and_padding();
    test_bad_idx();
    test_bad_safetensors();
    test_file_cut_while_in_use();
    test_shuffle_is_a_permutation();
    test_shuffle_is_even();
    remove_folder();
    return 0;
}

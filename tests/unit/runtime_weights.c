/* Weights in and out of a stage that runs by itself: every order of axes, defaults, and --init. */
#include "tests/unit/runtime_test.h"

enum { A = 37, B = 3, C = 251, SIZE = A * B * C };

static RtTensor tensors[] = {
    {"normal", {RT_F32, 4, {A, 1, B, C}}, 0, 0, {0}, RT_INIT_NORMAL, 2, false},
    {"uniform", {RT_F32, 1, {SIZE}}, 0, SIZE, {1}, RT_INIT_UNIFORM, 3, true},
    {"scalar", {.element = RT_F32}, 0, 2 * SIZE, {0}, RT_INIT_CONSTANT, 0.25, true},
};
static const int64_t orders[][4] = {
    {B * C, 1, C, 1}, {B * C, 9, 1, B}, {C, 1, A * C, 1},
    {1, 1, A * C, A}, {B, 1, 1, A * B}, {1, 1, A, A * B},
};

/* Element i of the loaded "normal" is i, which shows where each one went. */
static void check_places(const RtFrame *frame)
{
    const float *values = frame->groups[0].read;
    const int64_t *strides = tensors[0].strides;
    for (int i = 0; i < SIZE; i++)
        CHECK(values[i / C / B * strides[0] + i / C % B * strides[2] + i % C * strides[3]] == i);
}

static const RtPlan plan = {
    .version = RT_DESCRIPTOR_VERSION,
    .model = "weights",
    .microbatch = 1,
    .n_stages = 1,
    .replicas = (const int[]){1},
    .n_tensors = COUNT(tensors),
    .tensors = tensors,
    .n_groups = 1,
    .groups = &(const RtGroup){"all", 1, (const int[]){0}, 2 * SIZE + 1, .versions = 1},
    .tasks = {{.available = true, .microbatches = 1, .totals = RT_NONE}},
};
static RtStage stage = {
    .plan = &plan,
    .programs = {{
        .n_routines = 1,
        .routines = &(const RtRoutine){"check", check_places, RT_NONE, RT_NONE, RT_NONE},
        .table = {1, &(const RtAction){.verb = RT_RUN}},
    }},
};

static int run(const char *command)
{
    Words line;
    split(&line, command);
    pid_t child = start_child();
    if (child == 0)
        exit(rt_main(&stage, line.count, line.words));
    return finish_child(child);
}

static float first[SIZE], again[SIZE];

static int count_equal(void)
{
    int equal = 0;
    for (int i = 0; i < SIZE; i++)
        equal += first[i] == again[i];
    return equal;
}

static double moment(const float *values, int power)
{
    double sum = 0;
    for (int i = 0; i < SIZE; i++)
        sum += pow(values[i], power);
    return sum / SIZE;
}

static void test_defaults(void)
{
    memcpy(tensors[0].strides, orders[0], sizeof orders[0]);
    CHECK(run("stage --steps 0") == 0 && said("./weights-1.safetensors"));
    CHECK(run("stage --steps 0 --seed 1") == 0 && said("./weights-2.safetensors"));
    read_floats("weights-1.safetensors", "scalar", 1, first);
    CHECK(first[0] == 0.25f);
    read_floats("weights-1.safetensors", "uniform", SIZE, first);
    CHECK(fabs(moment(first, 1)) < 0.05 && fabs(moment(first, 2) - 3) < 0.1);
    read_floats("weights-1.safetensors", "normal", SIZE, first);
    CHECK(fabs(moment(first, 1)) < 0.05 && fabs(moment(first, 2) - 4) < 0.15);
    CHECK(fabs(moment(first, 4) - 48) < 4);
    read_floats("weights-2.safetensors", "normal", SIZE, again);
    CHECK(count_equal() < 5);

    for (int order = 1; order < COUNT(orders); order++) {
        memcpy(tensors[0].strides, orders[order], sizeof orders[order]);
        CHECK(run("stage --steps 0 --threads 2 --save saved") == 0);
        read_floats("saved", "normal", SIZE, again);
        CHECK(count_equal() == SIZE);
    }
}

static void test_init(void)
{
    for (int i = 0; i < SIZE; i++)
        first[i] = i;
    write_safetensors("init",
                      "{'normal':{'dtype':'F32','shape':[37,1,3,251],'data_offsets':[0,111444]},"
                      "'spare':{'dtype':'F8_E5M2','shape':[],'data_offsets':[0,1]},"
                      "'__metadata__':{'format':'pt'}}",
                      first, sizeof first);
    for (int order = 0; order < COUNT(orders); order++) {
        memcpy(tensors[0].strides, orders[order], sizeof orders[order]);
        CHECK(run("stage --data init --init init --save saved") == 0);
        CHECK(said("2 tensors not in this file: uniform, scalar\n"));
        CHECK(said("1 tensor not in the model: spare\n"));
        CHECK(strcmp(read_floats("saved", "normal", SIZE, again).text, "f32[37,1,3,251]") == 0);
        CHECK(count_equal() == SIZE);
    }
}

static void test_refusals(void)
{
    write_safetensors("other", "{'norml':{'dtype':'U8','shape':[],'data_offsets':[0,1]}}", "", 1);
    CHECK(run("stage --steps 0 --init other") == 1 && said("no tensor 'normal'") && said("norml"));
    write_safetensors("other", "{'normal':{'dtype':'U8','shape':[],'data_offsets':[0,1]}}", "", 1);
    CHECK(run("stage --steps 0 --init other") == 1 && said("u8[], but the model needs f32[37,"));
    CHECK(run("stage --data init --save ./init") == 1 && said("the file that --data reads"));
    CHECK(run("stage --steps 0 --init init --log init") == 1 && said("that --init reads"));
    CHECK(run("stage --steps 0 --save new --log ./new") == 1 && said("the same file"));
    CHECK(run("stage --steps 0 --save no/where") == 1 && said("no/where: cannot write"));
    CHECK(run("stage --steps 0 --save .") == 1 && said("is a folder"));
    CHECK(run("stage --data init --predict out") == 1 && said("has no \"outputs\""));
    stage.programs[RT_TRAIN].scratch_bytes = INT64_C(1) << 60;
    CHECK(run("stage --data init") == 1 && said("training stage 0 needs 1.0 EiB of memory"));
}

int main(void)
{
    enter_new_folder();
    test_defaults();
    test_init();
    test_refusals();
    remove_folder();
    return 0;
}

/* Whole runs through the launcher, against plain arithmetic. The program is its own stages: the
 * folder's CMakeLists.txt links stage0 and stage1 to it. */
#include "tests/unit/runtime_pipeline.h"

#include <errno.h>
#include <glob.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "rtlib/launch.h"
#include "rtlib/shuffle.h"

enum { N = 13, BATCH = ROWS * MICROBATCHES, STEPS_PER_EPOCH = N / BATCH, SEED = 5 };

static struct {
    float x[N][WIDTH], y[N];
} data;

static void write_data(const char *path)
{
    write_safetensors(path,
                      "{'x':{'dtype':'F32','shape':[13,6],'data_offsets':[0,312]},"
                      "'y':{'dtype':'F32','shape':[13],'data_offsets':[312,364]}}",
                      &data, sizeof data);
}

typedef struct {
    double w[WIDTH], v;
} Weights;

static double hidden(const Weights *weights, int row)
{
    double h = 0;
    for (int i = 0; i < WIDTH; i++)
        h += weights->w[i] * data.x[row][i];
    return h;
}

/* Trains as the stages should have, checking each step's loss against the log. */
static Weights expected_weights(int steps, int delay)
{
    Weights now = {{0.25, 0.25, 0.25, 0.25, 0.25, 0.25}, 0.5}, before = now, velocity = {{0}, 0};
    FILE *log = fopen("log", "r");
    CHECK(log != NULL);
    for (int step = 0; step < steps; step++) {
        Weights gradient = {{0}, 0};
        double loss = 0;
        for (int i = 0; i < BATCH; i++) {
            int row = rt_shuffled_row(SEED, step / STEPS_PER_EPOCH, N,
                                      step % STEPS_PER_EPOCH * BATCH + i);
            double h = hidden(delay ? &before : &now, row), error = now.v * h - data.y[row];
            loss += error * error / BATCH;
            gradient.v += 2 * error * h / BATCH;
            for (int j = 0; j < WIDTH; j++)
                gradient.w[j] += 2 * error * now.v * data.x[row][j] / BATCH;
        }
        json_t *line = json_loadf(log, JSON_DISABLE_EOF_CHECK, NULL);
        CHECK(json_integer_value(json_object_get(line, "step")) == step + 1);
        CHECK(json_integer_value(json_object_get(line, "epoch")) == step / STEPS_PER_EPOCH + 1);
        CHECK(near(json_number_value(json_object_get(line, "loss")), loss));
        json_decref(line);
        before = now;
        now.v -= RATE * (velocity.v = velocity.v / 2 + gradient.v);
        for (int j = 0; j < WIDTH; j++)
            now.w[j] -= RATE * (velocity.w[j] = velocity.w[j] / 2 + gradient.w[j]);
    }
    fclose(log);
    return now;
}

static void check_saved(const Weights *weights)
{
    float w[WIDTH], v;
    read_floats("saved", "w", WIDTH, w);
    read_floats("saved", "v", 1, &v);
    CHECK(near(v, weights->v));
    for (int i = 0; i < WIDTH; i++)
        CHECK(near(w[i], weights->w[i]));
}

static void check_evaluation(const Weights *weights)
{
    double loss = 0, correct = 0;
    for (int row = 0; row < N; row++) {
        double error = weights->v * hidden(weights, row) - data.y[row];
        loss += error * error / N;
        correct += error > 0;
    }
    RtText line = {""};
    rt_text_append(&line, "\ntest loss %.4f, test accuracy %.1f%%\n", loss, 100 * correct / N);
    CHECK(said(line.text) && strcmp(strstr(printed, line.text), line.text) == 0);
}

static void check_predictions(const Weights *weights)
{
    float pair[2][N], v;
    CHECK(strcmp(read_floats("out", "pair", 2 * N, &pair[0][0]).text, "f32[2,13]") == 0);
    read_floats("out", "v", 1, &v);
    CHECK(near(v, weights->v));
    for (int row = 0; row < N; row++)
        CHECK(near(pair[0][row], hidden(weights, row)) && near(pair[1][row], v * pair[0][row]));
}

static const char *folder = "the stages";

static void write_in_folder(const char *name, const char *text)
{
    RtText path = {""};
    rt_text_append(&path, "%s/%s", folder, name);
    write_file(path.text, text, strlen(text));
}

static void set(const char *name, int value)
{
    RtText text = {""};
    rt_text_append(&text, "%d", value);
    setenv(name, text.text, 1);
}

static void set_layout(int first, int second, int delay)
{
    RtText plan = {""};
    rt_text_append(&plan, "{\"stages\": [{\"replicas\": %d}, {\"replicas\": %d}]}", first, second);
    write_in_folder("plan.json", plan.text);
    set("TEST_FIRST", first);
    set("TEST_SECOND", second);
    set("TEST_DELAY", delay);
}

static pid_t start(const char *flags)
{
    Words line;
    split(&line, flags);
    pid_t child = start_child();
    if (child == 0)
        exit(rt_launch(folder, line.count, line.words));
    return child;
}

/* Orphans come to this process, so having no child means that the run left nothing running. */
static int finish(pid_t launcher)
{
    int status = finish_child(launcher);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    glob_t temporaries;
    CHECK(glob(".pipecc*", 0, NULL, &temporaries) == GLOB_NOMATCH);
    return status;
}

static int run(const char *flags)
{
    return finish(start(flags));
}

static int run_with(const char *fault, int value, const char *flags)
{
    set(fault, value);
    int status = run(flags);
    unsetenv(fault);
    return status;
}

#define TRAIN "--data data --seed 5 --save saved --log log "
#define FOREVER TRAIN "--steps 1000000000"

static void test_layouts(void)
{
    static const int layouts[][3] = {{1, 1, 0}, {1, 1, 1}, {2, 1, 0}, {3, 2, 1}, {2, 4, 0}};
    for (int i = 0; i < COUNT(layouts); i++) {
        set_layout(layouts[i][0], layouts[i][1], layouts[i][2]);
        CHECK(run(TRAIN "--epochs 4 --eval-data data") == 0 && said("1 of 13 rows"));
        Weights weights = expected_weights(4 * STEPS_PER_EPOCH, layouts[i][2]);
        check_saved(&weights);
        check_evaluation(&weights);
        CHECK(run("--data data --init saved --predict out") == 0);
        check_predictions(&weights);
    }
}

static bool holds(const char *path, const char *text)
{
    char found[4096];
    read_file(path, found, sizeof found);
    return strstr(found, text) != NULL;
}

static void test_failures(void)
{
    set_layout(2, 2, 1);
    write_file("saved", "earlier", 7);
    write_file("out", "earlier", 7);
    write_file("log", "earlier", 7);
    CHECK(run(TRAIN "--eval-data nowhere") == 1 && said("error") && holds("log", "earlier"));
    CHECK(run_with("TEST_RAISE", SIGKILL, FOREVER) == 1);
    CHECK(said("error") && said("stage 1 (replica 0) was killed by signal 9"));
    CHECK(run_with("TEST_EXIT", 1, FOREVER) == 1 && said("ended unexpectedly"));
    CHECK(run_with("TEST_FAIL", 1, FOREVER) == 1 && said("error") && said("label out of range"));
    CHECK(run_with("TEST_STALE", 1, FOREVER) == 1 && said("one compilation"));
    CHECK(run_with("TEST_RAISE", SIGKILL, "--data data --predict out") == 1);
    CHECK(run_with("TEST_RAISE", SIGINT, "--data data --predict done") == 128 + SIGINT);
    CHECK(run_with("TEST_MIXED", 1, "--data data --predict out") == 1 && said("'v' blends"));

    float sound = data.y[0];
    data.y[0] = NAN;
    write_data("nan");
    data.y[0] = sound;
    CHECK(run("--data nan --no-shuffle --save saved --log log") == 1 && said("NaN at step 1"));
    CHECK(holds("log", "{\"step\": 1, \"loss\": null, "));
    CHECK(holds("saved", "earlier") && holds("out", "earlier"));
}

static void await_hang(void)
{
    while (unlink("hanging") != 0)
        usleep(1000);
}

static void test_signals(void)
{
    for (int delay = 0; delay < 2; delay++) {
        set_layout(2, 2, delay);
        CHECK(run_with("TEST_SIGNAL_LAUNCHER", SIGTERM, FOREVER) == 128 + SIGTERM);
        CHECK(said("signal after "));
        int steps = atoi(strstr(printed, "signal after ") + strlen("signal after "));
        Weights weights = expected_weights(steps, delay);
        CHECK(steps >= 3);
        check_saved(&weights);
    }

    set("TEST_HANG", 1);
    pid_t launcher = start(FOREVER);
    await_hang();
    siginfo_t ended = {0};
    while (waitid(P_PID, launcher, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid) {
        kill(launcher, SIGINT);
        usleep(20000);
    }
    CHECK(finish_child(launcher) == 128 + SIGINT && !said("saved"));
    /* A late signal can orphan the launcher's leak checker, which ends. A hanging stage would not.
     */
    while (wait(NULL) > 0)
        continue;

    launcher = start(FOREVER);
    await_hang();
    kill(launcher, SIGKILL);
    CHECK(finish_child(launcher) == -SIGKILL);
    for (int rank = 0, status; rank < 4; rank++)
        CHECK(wait(&status) > 0 && WIFSIGNALED(status));
    unsetenv("TEST_HANG");
}

static void test_folders(void)
{
    CHECK(rename(folder, "moved") == 0);
    CHECK(run("--data data") == 1 && said("plan.json: cannot read it"));
    folder = "moved";
    pid_t one = start("--data data"), other = start("--data data");
    CHECK(finish_child(one) == 0 && finish(other) == 0);
    CHECK(said("moved/weights-1.safetensors") && said("moved/weights-2.safetensors"));

    pid_t alone = start_child();
    if (alone == 0)
        _exit(execl("moved/build/stage1", "stage1", "--data", "data", NULL));
    CHECK(finish(alone) == 1 && said("pipecc run"));

    write_in_folder("CMakeLists.txt",
                    "cmake_minimum_required(VERSION 4.4)\nproject(slow NONE)\n"
                    "file(TOUCH ../hanging)\nexecute_process(COMMAND sleep 1000)\n");
    CHECK(unlink("moved/build/CMakeCache.txt") == 0);
    pid_t builder = start("--data data");
    await_hang();
    kill(builder, SIGTERM);
    CHECK(finish_child(builder) == 128 + SIGTERM);
    while (wait(NULL) > 0) /* ends only if the build's own processes do */
        continue;

    write_in_folder("CMakeLists.txt", "message(FATAL_ERROR \"no compiler today\")\n");
    CHECK(run("--data data") == 1 && strstr(printed, "no compiler today"));
    CHECK(said("moved: the stages could not be built"));
}

int main(int argc, char **argv)
{
    const char *name = basename(argv[0]);
    if (strncmp(name, "stage", strlen("stage")) == 0)
        return stage_main(atoi(name + strlen("stage")), argc, argv);

    char *self = realpath("/proc/self/exe", NULL);
    CHECK(self && setenv("TEST_PROGRAM", self, 1) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    free(self);
    enter_new_folder();
    CHECK(mkdir(folder, 0700) == 0);
    write_in_folder("CMakeLists.txt",
                    "cmake_minimum_required(VERSION 4.4)\nproject(stages NONE)\n"
                    "foreach(name stage0 stage1)\n"
                    "file(CREATE_LINK $ENV{TEST_PROGRAM} ${CMAKE_BINARY_DIR}/${name} SYMBOLIC)\n"
                    "endforeach()\n");
    for (int row = 0; row < N; row++) {
        for (int i = 0; i < WIDTH; i++)
            data.x[row][i] = sinf(row * WIDTH + i * i);
        data.y[row] = data.x[row][0] - data.x[row][3] / 2;
    }
    write_data("data");

    test_layouts();
    test_failures();
    test_signals();
    test_folders();
    remove_folder();
    return 0;
}

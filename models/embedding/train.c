/* Trains spirals.json on points that it makes up as it goes, tests it, and saves the weights.
 *
 * usage: train WEIGHTS_FILE */
#include <math.h>
#include <pipecc.h>
#include <stdio.h>
#include <stdlib.h>

enum { SPIRALS = 3, BATCH = 128, STEPS = 500, TEST_ROWS = 1000 };

static void check(PipeccStatus status)
{
    if (status != PIPECC_OK) {
        fprintf(stderr, "train: %s\n", pipecc_last_error());
        exit(1);
    }
}

static void make_points(int rows, float (*points)[2], int64_t *spirals)
{
    for (int row = 0; row < rows; row++) {
        spirals[row] = lrand48() % SPIRALS;
        double radius = 0.1 + drand48();
        double angle = 5 * radius + 2 * M_PI * (double)spirals[row] / SPIRALS + 0.8 * drand48();
        points[row][0] = (float)(radius * cos(angle));
        points[row][1] = (float)(radius * sin(angle));
    }
}

static void train(Pipecc *pipecc)
{
    float points[BATCH][2], loss;
    int64_t spirals[BATCH];
    const PipeccInput inputs[] = {
        {"point", PIPECC_F32, points, sizeof points / sizeof(float)},
        {"spiral", PIPECC_I64, spirals, BATCH},
    };
    double rate = pipecc_model(pipecc)->learning_rate;
    for (int step = 0; step < STEPS; step++) {
        make_points(BATCH, points, spirals);
        check(pipecc_set_learning_rate(pipecc, rate * (STEPS - step) / STEPS));
        check(pipecc_step(pipecc, inputs, 2, &loss));
        if (step % 100 == 0)
            printf("step %d: loss %.4f\n", step + 1, loss);
    }
}

static double accuracy(Pipecc *pipecc)
{
    static float points[TEST_ROWS][2], logits[TEST_ROWS][SPIRALS];
    static int64_t spirals[TEST_ROWS];
    const PipeccInput input = {"point", PIPECC_F32, points, sizeof points / sizeof(float)};
    const PipeccOutput output = {"logits", PIPECC_F32, logits, sizeof logits / sizeof(float)};
    make_points(TEST_ROWS, points, spirals);
    check(pipecc_predict(pipecc, TEST_ROWS, &input, 1, &output, 1));

    int correct = 0;
    for (int row = 0; row < TEST_ROWS; row++) {
        int best = 0;
        for (int i = 1; i < SPIRALS; i++)
            best = logits[row][i] > logits[row][best] ? i : best;
        correct += best == spirals[row];
    }
    return (double)correct / TEST_ROWS;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: train WEIGHTS_FILE\n", stderr);
        return 2;
    }
    Pipecc *pipecc = pipecc_create(0, 0);
    check(pipecc ? PIPECC_OK : PIPECC_BROKEN);
    train(pipecc);
    printf("accuracy %.1f%%\n", 100 * accuracy(pipecc));
    check(pipecc_save(pipecc, argv[1]));
    pipecc_destroy(pipecc);
    return 0;
}

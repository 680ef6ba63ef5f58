/* Shares a kernel's work among a GPU's threads. A cell is one row, or a vector of rows that lie
 * side by side. A team of threads sweeps each cell; where cells are too few to fill the device,
 * several teams each take a part, and every sweep is then a launch of its own. */
#include "passes/list.h"

enum {
    WARP = 32,
    ACCESS_BYTES = 16,
    LINE_BYTES = 128,
    LONG_ROW = 512, /* vectors; a shorter row gets one warp, which needs no barrier */
    ENOUGH_BLOCKS = 512,
    LEAST_TURNS = 16, /* of each thread in a part, to outweigh combining the parts */
    MOST_PARTS = 256,
};

static int power_of_two_for(int64_t count, int most)
{
    int power = 1;
    while (power < count && power < most)
        power *= 2;
    return power;
}

static int vector_width(const Step *step, int64_t extent)
{
    int width = ACCESS_BYTES / elements[F32].bytes;
    for (int i = 0; i < step->n_touches; i++)
        if (step->touches[i].node->type.element == BF16)
            width = ACCESS_BYTES / elements[BF16].bytes;
    while (extent % width)
        width /= 2;
    return width;
}

static void split_into_parts(Kernel *kernel, int64_t turns)
{
    const Team *team = &kernel->team;
    int64_t blocks = divide_up(team->cells * team->down, BLOCK_THREADS);
    kernel->parts = MIN(MIN(ENOUGH_BLOCKS / blocks, turns / LEAST_TURNS), MOST_PARTS);
    kernel->parts = MAX(kernel->parts, 1);
    int64_t totals = 0;
    for (int i = 0; i < kernel->n_nodes; i++)
        totals += kernel->nodes[i]->op->kind == OP_REDUCE;
    int64_t slots = totals * kernel->parts * team->cells * MAX(kernel->lanes, 1);
    if (kernel->parts > 1)
        kernel->partials = new_buffer(IN_TEMPORARY, (Type){I64, 1, {slots}}, "partials");
}

void share_on_cuda(const Step *step, int64_t outer, int64_t row)
{
    Kernel *kernel = step->kernel;
    Team *team = &kernel->team;
    int n_loops = count_loops(kernel);
    *team = (Team){.vector = 1, .across = 1, .cells = outer, .turns = row};
    if (n_loops)
        team->vector = vector_width(step, kernel->loops[n_loops - 1].extent);
    if (kernel->lanes) {
        int64_t vectors = kernel->lanes / team->vector;
        kernel->lanes = team->vector;
        team->cells *= vectors;
        if (kernel->axes)
            team->across =
                power_of_two_for(vectors, team->vector >= 4 ? LINE_BYTES / ACCESS_BYTES : WARP);
        team->down = power_of_two_for(row, BLOCK_THREADS / team->across);
    } else {
        team->turns /= team->vector;
        team->down = power_of_two_for(team->turns, team->turns >= LONG_ROW ? BLOCK_THREADS : WARP);
    }
    split_into_parts(kernel, team->turns / team->down);
}

/* Shares a kernel's work among a GPU's threads. A cell is one row, or a vector of rows that lie
 * side by side. A team of threads sweeps each cell; where cells are too few to fill the device,
 * several teams each take a part, and every sweep is then a launch of its own. */
#include "passes/list.h"

enum {
    WARP = 32,
    BLOCK_THREADS = 256,
    LARGEST_TEAM = 512, /* for columns, whose totals need more registers than a larger block has */
    LARGEST_BLOCK = 1024,
    ENOUGH_THREADS = 1 << 17, /* about a thousand for each of an H100's multiprocessors */
    LEAST_ROUNDS = 4,
    ACCESS_BYTES = 16,
    SECTOR_BYTES = 32, /* the least that is read from memory */
    LINE_BYTES = 128,
    SHORT_COLUMN = 4096, /* elements */
    /* In vectors. A row that is not long gets one warp, which needs no barrier. */
    LONG_ROW = 512,
    VAST_ROW = 4096,
    RAGGED_LOOP = 16, /* one as long as this is worth a second body for its last elements */
};

static int power_of_two_for(int64_t count, int most)
{
    int power = 1;
    while (power < count && power < most)
        power *= 2;
    return power;
}

static bool streams_in_vectors(const Step *step, int width)
{
    for (const Touch *touch = step->touches; touch < step->touches + step->n_touches; touch++)
        if (is_in_vectors(step->kernel, touch->node, 1) &&
            !is_in_vectors(step->kernel, touch->node, width))
            return false;
    return true;
}

static int vector_width(const Step *step, int64_t extent)
{
    int width = ACCESS_BYTES / elements[F32].bytes;
    for (int i = 0; i < step->n_touches; i++)
        if (step->touches[i].node->type.element == BF16)
            width = ACCESS_BYTES / elements[BF16].bytes;
    while (extent % width && !(extent / width >= RAGGED_LOOP && streams_in_vectors(step, width)))
        width /= 2;
    return width;
}

/* Each should have several loads in flight, and there should be enough to fill the device. */
static int64_t threads_for_cell(const Team *team)
{
    return MIN(divide_up(ENOUGH_THREADS, team->cells), divide_up(team->turns, LEAST_ROUNDS));
}

static int cells_in(const Team *team, int bytes)
{
    return bytes / MIN(ACCESS_BYTES, team->vector * elements[F32].bytes);
}

/* Rows lie side by side. A short one is better swept by one large team than in several launches. */
static void share_columns(Kernel *kernel, int64_t vectors)
{
    Team *team = &kernel->team;
    bool is_short = team->turns <= SHORT_COLUMN;
    int64_t wanted = threads_for_cell(team);
    int fewest = cells_in(team, is_short ? SECTOR_BYTES : LINE_BYTES / 2);
    int most_threads = is_short ? LARGEST_TEAM : BLOCK_THREADS;
    team->down = power_of_two_for(wanted, most_threads / power_of_two_for(vectors, fewest));
    team->across = power_of_two_for(
        vectors, MAX(fewest, MIN(BLOCK_THREADS / team->down, cells_in(team, LINE_BYTES))));
    if (!is_short)
        kernel->parts = MAX(wanted / team->down, 1);
}

/* With fewer, larger blocks, the rows under way stay in the cache from one sweep to the next. */
static void share_rows(Kernel *kernel)
{
    Team *team = &kernel->team;
    bool is_vast = team->turns >= VAST_ROW && kernel->n_sweeps > 1;
    team->down = power_of_two_for(team->turns, is_vast                   ? LARGEST_BLOCK
                                               : team->turns >= LONG_ROW ? BLOCK_THREADS
                                                                         : WARP);
    if (team->turns >= 4 * VAST_ROW)
        kernel->parts = MAX(threads_for_cell(team) / team->down, 1);
}

/* Each total has a slot of eight bytes for every part and row. */
static void make_room_for_parts(Kernel *kernel)
{
    int64_t totals = 0;
    for (int i = 0; i < kernel->n_nodes; i++)
        totals += kernel->nodes[i]->op->kind == OP_REDUCE;
    int64_t slots = totals * kernel->parts * kernel->team.cells * MAX(kernel->lanes, 1);
    kernel->partials = new_buffer(IN_TEMPORARY, (Type){I64, 1, {slots}}, "partials");
}

void share_on_cuda(const Step *step, int64_t outer, int64_t row)
{
    Kernel *kernel = step->kernel;
    Team *team = &kernel->team;
    int n_loops = count_loops(kernel);
    *team = (Team){.across = 1, .down = 1, .cells = outer, .turns = row};
    kernel->parts = 1;
    int64_t innermost = n_loops ? kernel->loops[n_loops - 1].extent : 1;
    team->vector = vector_width(step, innermost);
    int64_t vectors = divide_up(innermost, team->vector);
    if (kernel->lanes) {
        kernel->lanes = team->vector;
        team->cells *= vectors;
        if (kernel->axes)
            share_columns(kernel, vectors);
    } else {
        team->turns = row / innermost * vectors;
        share_rows(kernel);
    }
    team->threads = MAX(BLOCK_THREADS, team->across * team->down);
    if (kernel->parts > 1)
        make_room_for_parts(kernel);
}

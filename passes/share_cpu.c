/* Blocks a kernel's work for a CPU's vectors and caches, and shares it among threads. */
#include "passes/list.h"

enum {
    VECTOR = 16,
    MOST_LANES =
        512, /* that are fetched at once; a reducing kernel has arrays of them on the stack */
    PART_OF_COLUMN = 256, /* terms that one accumulator adds up, which bounds its rounding */
    PART_OF_ROW = 8192,
    MOST_PARTIAL_SUMS = 4096,
    ENOUGH_TO_SHARE = 8,
    WORTH_THREADS = 1 << 15 /* elements */
};

/* Whole vectors, and no short last block if that can be helped. */
static int64_t lanes_of(int64_t extent)
{
    for (int64_t lanes = MOST_LANES; extent > MOST_LANES && lanes >= MOST_LANES / 4;
         lanes -= VECTOR)
        if (extent % lanes == 0)
            return lanes;
    return MIN(extent, MOST_LANES);
}

void share_on_cpu(const Step *step, int64_t outer, int64_t row)
{
    Kernel *kernel = step->kernel;
    const Loop *lane = &kernel->loops[kernel->n_outer + kernel->n_reduced];
    bool large = type_count(kernel->shape) >= WORTH_THREADS;
    if (kernel->lanes) {
        if (kernel->axes || large)
            kernel->lanes = lanes_of(lane->extent);
        outer *= divide_up(lane->extent, kernel->lanes);
    }
    kernel->parts = row / (kernel->lanes ? PART_OF_COLUMN : PART_OF_ROW);
    if (kernel->axes)
        kernel->parts = MIN(MIN(kernel->parts, kernel->loops[kernel->n_outer].extent),
                            MOST_PARTIAL_SUMS / MAX(kernel->lanes, VECTOR));
    kernel->parts = MAX(kernel->parts, 1);
    if (large && kernel->parts > 1 && outer < ENOUGH_TO_SHARE)
        kernel->threading = THREADS_PARTS;
    else if (large && outer > 1)
        kernel->threading = THREADS_OUTER;
}

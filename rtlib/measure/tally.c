/* A table with a row for each timed thing and a cell for each of the latest steps. It grows during
 * the first step alone. */
#include "rtlib/measure/tally.h"

#include <stdlib.h>
#include <string.h>

#include "rtlib/measure/collect.h"
#include "rtlib/measure/profile.h"

/* The first step touches memory, and on a GPU the second records graphs. */
enum { WARM_UP_STEPS = 2, KEPT_STEPS = 32 };

typedef struct {
    int64_t step;
    int runs;
    double seconds;
} Cell;

struct RtTally {
    const RtProcess *process;
    RtProfile *profile; /* in rank 0 */
    int64_t first_step, last_step, n_rows;
    Cell **rows; /* by id * RT_TALLY_KINDS + kind; NULL for what has not run */
};

bool rt_tally_is_wanted(void)
{
    return getenv(RT_ENV_TALLY) != NULL;
}

RtTally *rt_tally_open(const RtProcess *process)
{
    if (!rt_tally_is_wanted() && !process->options->profile)
        return NULL;
    RtTally *tally = rt_allocate(1, sizeof *tally);
    *tally = (RtTally){process, .first_step = INT64_MAX};
    if (process->options->profile && process->place.rank == 0)
        tally->profile =
            rt_profile_open(process->plan, process->options->predict ? RT_PREDICT : RT_TRAIN,
                            process->place.folder);
    return tally;
}

static void grow(RtTally *tally, int64_t n_rows)
{
    Cell **rows = rt_allocate(n_rows, sizeof *rows);
    if (tally->rows)
        memcpy(rows, tally->rows, tally->n_rows * sizeof *rows);
    free(tally->rows);
    tally->rows = rows;
    tally->n_rows = n_rows;
}

void rt_tally_add(RtTally *tally, RtTallyKind kind, int id, int64_t step, double seconds)
{
    int64_t row = (int64_t)id * RT_TALLY_KINDS + kind;
    if (row >= tally->n_rows)
        grow(tally, 2 * row + 1);
    if (!tally->rows[row])
        tally->rows[row] = rt_allocate(KEPT_STEPS, sizeof(Cell));
    Cell *cell = &tally->rows[row][step % KEPT_STEPS];
    if (cell->step != step)
        *cell = (Cell){.step = step};
    cell->runs++;
    cell->seconds += seconds;
    tally->first_step = rt_least(tally->first_step, step);
    tally->last_step = rt_most(tally->last_step, step);
}

static int quickest_first(const void *first, const void *second)
{
    const Cell *a = first, *b = second;
    return (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

static void print_row(const void *context, int64_t row, RtText *line)
{
    const RtTally *tally = context;
    int64_t warm_up = rt_least(WARM_UP_STEPS, (tally->last_step - tally->first_step + 1) / 2);
    Cell cells[KEPT_STEPS];
    int count = 0;
    for (int i = 0; tally->rows[row] && i < KEPT_STEPS; i++)
        if (tally->rows[row][i].runs && tally->rows[row][i].step >= tally->first_step + warm_up)
            cells[count++] = tally->rows[row][i];
    if (!count)
        return;
    qsort(cells, count, sizeof *cells, quickest_first);
    const Cell *median = &cells[count / 2];
    rt_text_append(line, "%d %d %d %d %.9g\n", tally->process->stage->index,
                   (int)(row % RT_TALLY_KINDS), (int)(row / RT_TALLY_KINDS), median->runs,
                   median->seconds);
}

/* Rank 0 gets every process's lines, and the others get none. Release them with free. */
static char *collect(const RtTally *tally)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        rt_fail("out of memory");
    rt_collect_lines(tally->process, tally->process->place.rank == 0 ? out : NULL, tally->n_rows,
                     print_row, tally);
    if (fclose(out) != 0)
        rt_fail("out of memory");
    return text;
}

static void save(const char *lines, const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file || fputs(lines, file) < 0 || fclose(file) != 0)
        rt_fail("%s: cannot write it: %m", path);
}

void rt_tally_close(RtTally *tally)
{
    const RtProcess *process = tally->process;
    const char *path = getenv(RT_ENV_TALLY);
    char *lines = collect(tally);
    if (path && process->place.rank == 0)
        save(lines, path);
    RtCeiling ceiling = process->options->profile ? rt_ceiling_measure(process) : (RtCeiling){0};
    if (tally->profile)
        rt_profile_close(tally->profile, lines, ceiling);
    free(lines);
    for (int64_t row = 0; row < tally->n_rows; row++)
        free(tally->rows[row]);
    free(tally->rows);
    free(tally);
}

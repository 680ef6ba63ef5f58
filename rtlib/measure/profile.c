/* Every time is for one step, and is summed over the processes. */
#include "rtlib/measure/profile.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/measure/tally.h"
#include "rtlib/support.h"

enum { MOST_ROWS = 300, MOST_OPERATORS = 30, WIDEST = 44 };
#define SHOWN_SHARE 0.99 /* of the nodes' time */

typedef struct {
    char *line; /* which holds the texts */
    int stage;
    bool updates;
    const char *phase, *nodes, *operators, *shapes;
    double flops, bytes; /* of one run */
    struct {
        double runs, seconds, flops, bytes;
    } step;
} Row;

struct RtProfile {
    const RtPlan *plan;
    int64_t n_rows, *first_rows; /* by stage, and the end */
    Row *rows;
    RtCeiling ceiling;
    double seconds[RT_TALLY_KINDS], all;
};

static bool parse_row(char *line, int *task, Row *row)
{
    int updates, length = 0;
    *row = (Row){.line = line};
    sscanf(line, "%d %d %d %lf %lf %n", task, &row->stage, &updates, &row->flops, &row->bytes,
           &length);
    char *rest = length ? line + length : NULL;
    row->updates = length && updates;
    row->phase = strsep(&rest, "\t");
    row->nodes = strsep(&rest, "\t");
    row->operators = strsep(&rest, "\t");
    row->shapes = strsep(&rest, "\n");
    return row->shapes != NULL;
}

static bool read_rows(RtProfile *profile, RtTask wanted, FILE *file)
{
    uint64_t fingerprint;
    if (fscanf(file, "%" SCNx64 "%*[^\n] ", &fingerprint) != 1 ||
        fingerprint != profile->plan->fingerprint)
        return false;
    char *line = NULL;
    size_t room = 0;
    bool sound = true;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a row that is kept owns its line */
    while (sound && getline(&line, &room, file) > 0) {
        int task;
        Row row;
        sound =
            parse_row(line, &task, &row) && row.stage >= 0 && row.stage < profile->plan->n_stages;
        if (!sound || task != (int)wanted)
            continue;
        profile->rows = rt_grow(profile->rows, profile->n_rows, sizeof row);
        profile->rows[profile->n_rows++] = row;
        profile->first_rows[row.stage + 1]++;
        line = NULL;
    }
    free(line);
    for (int stage = 0; stage < profile->plan->n_stages; stage++)
        profile->first_rows[stage + 1] += profile->first_rows[stage];
    return sound;
}

RtProfile *rt_profile_open(const RtPlan *plan, RtTask task, const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" RT_MARKS_FILE, folder);
    FILE *file = fopen(path, "re");
    if (!file)
        rt_fail("%s: cannot read it: %m\n  note: --profile needs it; compile the model again",
                path);
    RtProfile *profile = rt_allocate(1, sizeof *profile);
    *profile = (RtProfile){plan, .first_rows = rt_allocate(plan->n_stages + 1, sizeof(int64_t))};
    if (!read_rows(profile, task, file))
        rt_fail("%s: it does not describe these stages; compile the model again", path);
    fclose(file);
    return profile;
}

static void read_tally(RtProfile *profile, char *lines)
{
    FILE *tally = fmemopen(lines, strlen(lines) + 1, "r");
    if (!tally)
        rt_fail("out of memory");
    for (RtTallyLine line; rt_tally_read(tally, &line);) {
        profile->seconds[line.kind] += line.seconds;
        profile->all += line.seconds;
        int64_t index = profile->first_rows[line.stage] + line.id;
        if (line.kind != RT_TALLY_MARK || index >= profile->first_rows[line.stage + 1])
            continue;
        Row *row = &profile->rows[index];
        row->step.runs += line.runs;
        row->step.seconds += line.seconds;
        row->step.flops += line.runs * row->flops;
        row->step.bytes += line.runs * row->bytes;
    }
    fclose(tally);
}

typedef int Order(const void *first, const void *second);

static int by_operator(const void *first, const void *second)
{
    const Row *a = first, *b = second;
    int order = strcmp(a->phase, b->phase);
    return order ? order : strcmp(a->operators, b->operators);
}

static int by_node(const void *first, const void *second)
{
    const Row *a = first, *b = second;
    int order = a->stage != b->stage ? a->stage - b->stage : by_operator(a, b);
    order = order ? order : strcmp(a->nodes, b->nodes);
    return order ? order : strcmp(a->shapes, b->shapes);
}

static int worst_first(const void *first, const void *second)
{
    const Row *a = first, *b = second;
    return (a->step.seconds < b->step.seconds) - (a->step.seconds > b->step.seconds);
}

/* Adds up the rows that are equal in the order, and returns how many are left, worst first. */
static int64_t merge(Row *rows, int64_t count, Order *order)
{
    qsort(rows, count, sizeof *rows, order);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        if (kept == 0 || order(&rows[kept - 1], &rows[i]) != 0) {
            rows[kept++] = rows[i];
            continue;
        }
        rows[kept - 1].step.runs += rows[i].step.runs;
        rows[kept - 1].step.seconds += rows[i].step.seconds;
        rows[kept - 1].step.flops += rows[i].step.flops;
        rows[kept - 1].step.bytes += rows[i].step.bytes;
    }
    qsort(rows, kept, sizeof *rows, worst_first);
    return kept;
}

static void print_time(const RtProfile *profile, double seconds)
{
    printf("%10.3f %5.1f%%", 1e3 * seconds, 100 * seconds / profile->all);
}

static void print_rate(double amount, double seconds, double ceiling)
{
    RtText rate = {""}, share = {""};
    if (amount > 0 && seconds > 0)
        rt_text_append(&rate, "%.1f", amount / seconds / 1e9);
    if (*rate.text && ceiling > 0)
        rt_text_append(&share, "%.0f%%", 100 * amount / seconds / ceiling);
    printf(" %8s %5s", rate.text, share.text);
}

static void print_table(const RtProfile *profile, const Row *rows, int64_t count, bool of_nodes)
{
    double left = 0;
    for (int64_t i = 0; i < count; i++)
        left += rows[i].step.seconds;
    double slight = count > MOST_OPERATORS ? left * (1 - SHOWN_SHARE) : -1;
    int shown = 0, operator_width = strlen("operator"), node_width = strlen("node");
    for (; shown < rt_least(count, of_nodes ? MOST_ROWS : MOST_OPERATORS) && left > slight;
         shown++) {
        left -= rows[shown].step.seconds;
        operator_width = rt_most(operator_width, rt_least(strlen(rows[shown].operators), WIDEST));
        node_width = rt_most(node_width, rt_least(strlen(rows[shown].nodes), WIDEST));
    }
    printf("\n%10s %6s %6s %8s %5s %8s %5s  %-10s ", "ms", "share", "runs", "GFLOP/s", "", "GB/s",
           "", "phase");
    if (of_nodes)
        printf("stage  %-*s  %-*s  shapes\n", node_width, "node", operator_width, "operator");
    else
        puts("operator");
    for (const Row *row = rows; row < rows + shown; row++) {
        print_time(profile, row->step.seconds);
        printf(" %6.0f", row->step.runs);
        print_rate(row->step.flops, row->step.seconds, profile->ceiling.flops);
        print_rate(row->step.bytes, row->step.seconds, profile->ceiling.bandwidth);
        printf("  %-10s ", row->phase);
        if (of_nodes)
            printf("%5d  %-*s  %-*s  %s\n", row->stage, node_width, row->nodes, operator_width,
                   row->operators, row->shapes);
        else
            puts(row->operators);
    }
    if (shown < count) {
        print_time(profile, left);
        printf("  in %" PRId64 " more\n", count - shown);
    }
}

static void print_totals(const RtProfile *profile)
{
    double update = 0, flops = 0;
    for (const Row *row = profile->rows; row < profile->rows + profile->n_rows; row++) {
        update += row->updates ? row->step.seconds : 0;
        flops += row->step.flops;
    }
    const double *seconds = profile->seconds;
    const struct {
        const char *name;
        double seconds;
    } parts[] = {{"nodes", seconds[RT_TALLY_MARK] - update},
                 {"update", update},
                 {"exchange", seconds[RT_TALLY_REDUCE] + seconds[RT_TALLY_GATHER]},
                 {"idle", seconds[RT_TALLY_IDLE]},
                 {"other", seconds[RT_TALLY_OTHER]}};
    putchar('\n');
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        print_time(profile, parts[i].seconds);
        printf("  %s\n", parts[i].name);
    }
    print_time(profile, profile->all);
    printf("  in all, at %.1f GFLOP/s a process", flops / profile->all / 1e9);
    if (profile->ceiling.flops > 0)
        printf(", %.0f%% of the ceiling", 100 * flops / profile->all / profile->ceiling.flops);
    puts("\n");
}

static void print_profile(const RtProfile *profile)
{
    int processes = rt_first_rank(profile->plan, profile->plan->n_stages);
    printf("\nprofile of the median step, summed over %d process%s\n", processes,
           processes > 1 ? "es" : "");
    if (profile->ceiling.flops > 0)
        printf(
            "ceilings of a process: %.1f GFLOP/s of float32 multiply-adds, %.1f GB/s of memory\n",
            profile->ceiling.flops / 1e9, profile->ceiling.bandwidth / 1e9);
    Row *rows = rt_allocate(profile->n_rows, sizeof *rows);
    int64_t count = 0;
    for (int64_t i = 0; i < profile->n_rows; i++)
        if (profile->rows[i].step.runs > 0)
            rows[count++] = profile->rows[i];
    count = merge(rows, count, by_node);
    print_table(profile, rows, count, true);
    print_table(profile, rows, merge(rows, count, by_operator), false);
    print_totals(profile);
    free(rows);
}

void rt_profile_close(RtProfile *profile, char *tally, RtCeiling ceiling)
{
    profile->ceiling = ceiling;
    read_tally(profile, tally);
    if (profile->all > 0)
        print_profile(profile);
    for (int64_t i = 0; i < profile->n_rows; i++)
        free(profile->rows[i].line);
    free(profile->rows);
    free(profile->first_rows);
    free(profile);
}

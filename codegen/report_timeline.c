/* Draws one simulated step, with a row for each process. What stays bare is a bubble. A schedule
 * that does not flush overlaps its steps, so its actions are wrapped round to one step's length. */
#include <math.h>
#include <string.h>

#include "codegen/report.h"

enum { LEFT = 110, WIDTH = PAGE_WIDTH - LEFT, HEIGHT = 22, PITCH = 26, AXIS_HEIGHT = 16 };
enum { MOST_SPANS = 160 /* in a row; more are summed in bins */, BINS = 178, TICKS = 4 };
enum { DIGIT_WIDTH = 7 };

typedef enum { FORWARD, REPLAY, BACKWARD, WEIGHTS, FINISH, N_WORKS } Work;

static const struct {
    const char *name, *colours[2]; /* for a stage's first piece, and its second */
} works[N_WORKS] = {{"forward", {"#8ab8ec", "#c5dcf7"}},
                    {"recomputation", {"#c3a8ec", "#e0d2f6"}},
                    {"backward", {"#7fcb8f", "#c0e6c8"}},
                    {"weights' gradients", {"#f0cf5e", "#f8e8b0"}},
                    {"reduction and update", {"#e58f6f", "#e58f6f"}}};

static const char bubble_colour[] = "#e9ecf0", busy_colour[] = "#6f9fd0";

typedef struct {
    int stage, replica;
    int n_spans;
    const Span **spans;
} Row;

static Work work_of(RtAction action)
{
    if (action.verb != RT_RUN)
        return FINISH;
    if (phase_of(action) == PHASE_FORWARD)
        return action.flags & RT_REPLAY ? REPLAY : FORWARD;
    return phase_of(action) == PHASE_WEIGHTS ? WEIGHTS : BACKWARD;
}

/* Every process if there is room, and otherwise the first of each stage that is shown. */
static int choose_rows(const Program *program, Arena *arena, Row *rows, int processes)
{
    int count = 0, *first_rows = NEW(arena, int, program->n_stages);
    for (int i = 0; i < count_shown_stages(program, MOST_STAGE_ROWS); i++) {
        int stage = shown_stage(program, MOST_STAGE_ROWS, i);
        int replicas = processes <= MOST_STAGE_ROWS ? program->stages[stage].replicas : 1;
        first_rows[stage] = count;
        for (int replica = 0; replica < replicas; replica++)
            rows[count++] = (Row){stage, .replica = replica};
    }
    for (int i = 0; i < program->timeline.n_spans; i++) {
        const Span *span = &program->timeline.spans[i];
        int index = first_rows[span->stage] + span->replica;
        if (index < count && rows[index].stage == span->stage)
            PUSH(arena, rows[index].spans, rows[index].n_spans, span);
    }
    return count;
}

/* Where a span starts and ends, in steps. It starts within the first. */
static void place(const Program *program, const Span *span, double *start, double *end)
{
    *start = fmod(span->start / program->timeline.step_seconds, 1);
    *end = *start + fmin((span->end - span->start) / program->timeline.step_seconds, 1);
}

static void print_part(const Program *program, const Span *span, double start, double end, int y,
                       FILE *out)
{
    double x = LEFT + start * WIDTH, width = (end - start) * WIDTH;
    Work work = work_of(span->action);
    bool second = work != FINISH && piece_of(span->action) >= program->n_stages;
    const char *number = work == FINISH ? "" : format("%d", span->action.microbatch);
    fprintf(out,
            "<rect class=\"span\" x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"%s\">"
            "<title>%s%s%s: %s</title></rect>\n",
            x, y, width, HEIGHT, works[work].colours[second], works[work].name, *number ? " " : "",
            number, seconds_text(span->end - span->start));
    if (*number && width > DIGIT_WIDTH * (double)strlen(number))
        fprintf(out, "<text class=\"mid small\" x=\"%.1f\" y=\"%d\">%s</text>\n", x + width / 2,
                y + 15, number);
}

static void print_spans(const Program *program, const Row *row, int y, FILE *out)
{
    for (int i = 0; i < row->n_spans; i++) {
        double start, end;
        place(program, row->spans[i], &start, &end);
        print_part(program, row->spans[i], start, fmin(end, 1), y, out);
        if ((end - 1) * WIDTH > 0.01)
            print_part(program, row->spans[i], 0, end - 1, y, out);
    }
}

/* Each bin is filled as high as the process is busy in it. */
static void print_bins(const Program *program, const Row *row, int y, FILE *out)
{
    double busy[BINS] = {0};
    for (int i = 0; i < row->n_spans; i++) {
        double start, end;
        place(program, row->spans[i], &start, &end);
        for (int bin = (int)(start * BINS); bin < end * BINS; bin++)
            busy[bin % BINS] += fmin(end * BINS, bin + 1) - fmax(start * BINS, bin);
    }
    fprintf(out, "<path fill=\"%s\" d=\"M%d %d", busy_colour, LEFT, y + HEIGHT);
    for (int bin = 0; bin < BINS; bin++)
        fprintf(out, "V%.1fh%g", y + HEIGHT * (1 - fmin(busy[bin], 1)), (double)WIDTH / BINS);
    fprintf(out, "V%dz\"/>\n", y + HEIGHT);
}

static void print_legend(const Program *program, const Row *rows, int count, FILE *out)
{
    bool used[N_WORKS] = {0}, binned = false;
    for (const Row *row = rows; row < rows + count; row++) {
        binned |= row->n_spans > MOST_SPANS;
        for (int i = 0; row->n_spans <= MOST_SPANS && i < row->n_spans; i++)
            used[work_of(row->spans[i]->action)] = true;
    }
    for (Work work = 0; work < N_WORKS; work++)
        if (used[work])
            print_key(out, works[work].colours[0], works[work].name);
    if (binned)
        print_key(out, busy_colour, "share of the time at work");
    print_key(out, bubble_colour, "bubble");
    if (used[FORWARD] && program->n_pieces > program->n_stages)
        fputs("A stage's second piece is paler.\n", out);
}

void print_timeline_section(const Program *program, FILE *out)
{
    Arena arena = {0};
    Row rows[MOST_STAGE_ROWS];
    int processes = 0;
    for (int stage = 0; stage < program->n_stages; stage++)
        processes += program->stages[stage].replicas;
    int count = choose_rows(program, &arena, rows, processes);
    fputs("<h2>One step, simulated</h2>\n<p>", out);
    print_legend(program, rows, count, out);
    fprintf(out, "%s</p>\n",
            count < processes ? format("%d of %d processes are shown.", count, processes) : "");
    open_drawing(out, "timeline", count * PITCH + AXIS_HEIGHT);
    for (int i = 0; i < count; i++) {
        const Row *row = &rows[i];
        int y = i * PITCH;
        fprintf(out, "<text x=\"0\" y=\"%d\">stage %d%s</text>\n", y + 15, row->stage,
                program->stages[row->stage].replicas > 1 ? format(", no. %d", row->replica) : "");
        fprintf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n", LEFT, y,
                WIDTH, HEIGHT, bubble_colour);
        (row->n_spans > MOST_SPANS ? print_bins : print_spans)(program, row, y, out);
    }
    for (int tick = 1; tick <= TICKS; tick++)
        fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%d\">%s</text>\n",
                tick < TICKS ? "mid" : "end", LEFT + tick * WIDTH / TICKS, count * PITCH + 11,
                seconds_text(program->timeline.step_seconds * tick / TICKS));
    fputs("</svg>\n", out);
    arena_free(&arena);
}

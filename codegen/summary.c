/* The table that each compile prints. Time, memory and bytes sent are those of one process. */
#include "codegen/summary.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/codegen.h"
#include "ir/footprint.h"
#include "ir/picture.h"

enum { MOST_ROWS = 16, LONGEST_NAME = 40 };

const StageRow stage_headings = {
    {"stage", "replicas", "parameters", "time", "memory", "sent", "nodes"}};

static int64_t count_parameters(const Program *program, int stage)
{
    int64_t count = 0;
    for (int i = 0; i < program->n_groups; i++) {
        const Group *group = program->groups[i];
        for (int j = 0; group_is_held(group, stage) && j < group->n_tensors; j++)
            if (group->tensors[j]->role == TENSOR_PARAMETER)
                count += type_count(group->tensors[j]->type);
    }
    return count;
}

/* In a step: messages both ways, and a shard to each other member to reduce and to gather. */
static int64_t count_sent(const Program *program, int stage)
{
    const Task *task = main_task(program);
    int64_t bytes = 0, turns = divide_up(task->microbatches, program->stages[stage].replicas);
    for (const Channel *channel = task->channels; channel < task->channels + task->n_channels;
         channel++)
        if (stage_of(program, channel->from) == stage && stage_of(program, channel->to) != stage)
            bytes += turns * channel_bytes(channel);
    for (int i = 0; i < program->n_groups; i++) {
        const Group *group = program->groups[i];
        if (group->kind == GROUP_TRAINED && group_is_held(group, stage))
            bytes += 2 * (group->members - 1) * group_shard(group) * (int64_t)sizeof(float);
    }
    return bytes;
}

static const char *nodes_text(const Program *program, int stage)
{
    const ModelNode *nodes = program->model->nodes;
    const char *text = "";
    int count = 0, replays = 0;
    for (int which = 0; which < pieces_per_stage(program->schedule); which++) {
        int piece = piece_in(program, stage, which);
        Extent extent = program->extents[piece];
        replays = MAX(replays, main_task(program)->pieces[piece].replays);
        if (extent.end > extent.first)
            text = format("%s%s%s", text, count ? ", and " : ": ",
                          abridged(nodes[extent.first].name, LONGEST_NAME));
        if (extent.end > extent.first + 1)
            text = format("%s to %s", text, abridged(nodes[extent.end - 1].name, LONGEST_NAME));
        count += extent.end - extent.first;
    }
    return format(
        "%d%s%s", count, text,
        replays ? format("; recomputing %d of %d microbatches", replays, program->microbatches)
        : program->stages[stage].saving ? "; recomputing element-wise operators"
                                        : "");
}

StageRow stage_row(const Program *program, int stage)
{
    const double *busy = program->timeline.busy_seconds;
    return (StageRow){{format("%d", stage), format("%d", program->stages[stage].replicas),
                       format("%" PRId64, count_parameters(program, stage)),
                       busy ? seconds_text(busy[stage]) : "-",
                       bytes_text(stage_peak_bytes(program, stage)),
                       bytes_text(count_sent(program, stage)), nodes_text(program, stage)}};
}

int count_shown_stages(const Program *program, int most)
{
    return MIN(program->n_stages, most);
}

int shown_stage(const Program *program, int most, int index)
{
    return program->n_stages <= most ? index : index * (program->n_stages - 1) / (most - 1);
}

const char *unshown_text(const Program *program, int most)
{
    if (program->n_stages <= most)
        return NULL;
    const double *busy = program->timeline.busy_seconds;
    int fullest = fullest_stage(program), slowest = 0;
    for (int stage = 1; busy && stage < program->n_stages; stage++)
        if (busy[stage] > busy[slowest])
            slowest = stage;
    return format(
        "%d of %d stages are shown; stage %d is the fullest, with %s%s", most, program->n_stages,
        fullest, bytes_text(stage_peak_bytes(program, fullest)),
        busy ? format(", and stage %d the slowest, with %s", slowest, seconds_text(busy[slowest]))
             : "");
}

const char *schedule_text(const Program *program)
{
    return format("schedule %s, %d microbatch%s of %" PRId64, program->schedule->name,
                  program->microbatches, program->microbatches == 1 ? "" : "es",
                  program->model->settings.microbatch);
}

const char *prediction_text(const Program *program)
{
    return format("a simulated step takes %s, with %.0f%% idle",
                  seconds_text(program->timeline.step_seconds), 100 * program->timeline.idle_share);
}

static void print_table(const Program *program)
{
    StageRow rows[1 + MOST_ROWS];
    int count = 1 + count_shown_stages(program, MOST_ROWS), widths[STAGE_COLUMNS] = {0};
    for (int i = 0; i < count; i++) {
        rows[i] = i ? stage_row(program, shown_stage(program, MOST_ROWS, i - 1)) : stage_headings;
        for (int column = 0; column < STAGE_COLUMNS - 1; column++)
            widths[column] = MAX(widths[column], (int)strlen(rows[i].cells[column]));
    }
    for (int i = 0; i < count; i++) {
        for (int column = 0; column < STAGE_COLUMNS; column++)
            printf("  %*s", widths[column], rows[i].cells[column]);
        putchar('\n');
    }
    const char *unshown = unshown_text(program, MOST_ROWS);
    if (unshown)
        printf("  %s\n", unshown);
}

void emit_summary(const Program *program, const char *folder)
{
    const Model *model = program->model;
    int64_t trained = 0, untrained = 0;
    for (int i = 0; i < model->n_tensors; i++)
        if (model->tensors[i]->role == TENSOR_PARAMETER)
            *(model->tensors[i]->trained ? &trained : &untrained) +=
                type_count(model->tensors[i]->type);
    printf("%s: ", printable(model->name));
    if (model->loss)
        printf("%" PRId64 " parameters train; %s; ", trained, schedule_text(program));
    printf("written to %s\n", folder);
    if (model->loss && untrained)
        printf("  %" PRId64 " parameters are frozen or unused\n", untrained);
    for (int i = 0; i < model->n_notes; i++)
        printf("  %s\n", model->notes[i]);
    print_table(program);
    if (model->loss && program->n_stages > 1 && program->microbatches == 1 &&
        program->schedule->delay == DELAY_NONE)
        puts("  with one microbatch the stages take turns; a smaller --microbatch lets them "
             "overlap");
    printf("  %s%ssee %s/" REPORT_FILE "\n", model->loss ? prediction_text(program) : "",
           model->loss ? "; " : "", folder);
}

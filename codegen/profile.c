/* Works out the times of the model's nodes, of the update and of the link from a run's tally. */
#include "codegen/profile.h"

#include <math.h>

#include "codegen/emit.h"
#include "codegen/marks.h"
#include "rtlib/measure/tally.h"

typedef struct {
    const Program *program;
    const Task *task;
    double *forward, *backward;   /* by position */
    double *reducing, *gathering; /* by group, in the member that took least */
    double once_a_step, updated;  /* over one process of each stage */
} Profile;

/* One mark, over the replicas of its stage. */
typedef struct {
    double runs, seconds;
} Sample;

/* A node's part in a kernel: the elements that it goes over, times the work for each. */
static double weight_of(const Node *node)
{
    const Node *widest = node->op->kind == OP_REDUCE ? node->inputs[0] : node;
    return (double)MAX(type_count(widest->type), 1) * (1 + node->op->cost);
}

/* The compiler's own nodes have positions too, which is how they come to be in a stage. */
static void share_out(const Model *model, const Step *step, double seconds, double *times)
{
    int count = step->call ? 1 : step->kernel->n_nodes;
    Node *const *nodes = step->call ? &step->call : step->kernel->nodes;
    double total = 0;
    for (int i = 0; i < count; i++)
        total += weight_of(nodes[i]);
    for (int i = 0; i < count; i++)
        times[MAX(MIN(nodes[i]->origin->position, model->n_nodes - 1), 0)] +=
            seconds * weight_of(nodes[i]) / total;
}

static void add_mark(Profile *profile, Mark mark, Sample sample)
{
    double seconds = sample.seconds / fmax(sample.runs, 1);
    if (mark.routine->phase >= PHASE_NORM)
        profile->once_a_step += seconds;
    else
        share_out(profile->program->model, mark.step, seconds,
                  mark.routine->phase <= PHASE_FORWARD ? profile->forward : profile->backward);
}

static void read_tally(Profile *profile, FILE *tally)
{
    const Program *program = profile->program;
    Marks *marks = NEW(permanent, Marks, program->n_stages);
    Sample **samples = NEW(permanent, Sample *, program->n_stages);
    for (int stage = 0; stage < program->n_stages; stage++) {
        marks[stage] = list_marks(program, profile->task, stage);
        samples[stage] = NEW(permanent, Sample, marks[stage].count);
    }
    for (RtTallyLine line; rt_tally_read(tally, &line);) {
        REQUIRE(line.stage >= 0 && line.stage < program->n_stages && line.id >= 0);
        if (line.kind == RT_TALLY_MARK) {
            REQUIRE(line.id < marks[line.stage].count);
            samples[line.stage][line.id].runs += line.runs;
            samples[line.stage][line.id].seconds += line.seconds;
        } else if (line.kind == RT_TALLY_REDUCE || line.kind == RT_TALLY_GATHER) {
            REQUIRE(line.id < program->n_groups);
            double *least =
                (line.kind == RT_TALLY_REDUCE ? profile->reducing : profile->gathering) + line.id;
            *least = fmin(*least > 0 ? *least : INFINITY, line.seconds / line.runs);
        }
    }
    for (int stage = 0; stage < program->n_stages; stage++)
        for (int i = 0; i < marks[stage].count; i++)
            add_mark(profile, marks[stage].items[i], samples[stage][i]);
}

static double count_updated(const Program *program)
{
    double updated = 0;
    for (int i = 0; i < program->n_groups; i++)
        if (program->groups[i]->kind == GROUP_TRAINED)
            updated += (double)group_shard(program->groups[i]) * program->groups[i]->n_stages;
    return updated;
}

/* Nodes that cost nothing are listed too. Those that share a name get their mean. */
static json_t *nodes_json(const Profile *profile)
{
    typedef struct {
        double count, forward, backward;
    } Sum;
    const Model *model = profile->program->model;
    Table sums = {.arena = permanent};
    json_t *nodes = json_object();
    for (int i = 0; i < model->n_nodes; i++) {
        const char *name = model->nodes[i].name;
        Sum *sum = table_get(&sums, name);
        if (!sum)
            table_set(&sums, name, sum = NEW(permanent, Sum, 1));
        *sum = (Sum){sum->count + 1, sum->forward + profile->forward[i],
                     sum->backward + profile->backward[i]};
        json_object_set_new(nodes, name,
                            json_pack("{s:f, s:f}", "forward", sum->forward / sum->count,
                                      "backward", sum->backward / sum->count));
    }
    return nodes;
}

/* Reducing and gathering b bytes among R members takes 2 (R - 1) hops of b / R bytes each. The
 * loss is so small that its sum is all latency. NULL if no gradients were exchanged. */
static json_t *link_json(const Profile *profile)
{
    const Program *program = profile->program;
    double seconds = 0, hops = 0, bytes = 0;
    for (int i = 0; i < program->n_groups; i++) {
        const Group *group = program->groups[i];
        if (group->kind != GROUP_TRAINED || group->members == 1)
            continue;
        seconds += profile->reducing[i] + profile->gathering[i];
        hops += 2 * (group->members - 1);
        bytes += 2.0 * (group->members - 1) * (double)group_shard(group) * sizeof(float);
    }
    if (seconds <= 0)
        return NULL;
    const Group *loss = profile->task->totals[RT_TOTAL_LOSS]->group;
    double latency = profile->reducing[loss->index] / MAX(2 * loss->members - 2, 1);
    latency = fmin(latency, seconds / hops / 2); /* or a tiny model leaves no time for its bytes */
    return json_pack("{s:f, s:f}", "bandwidth", bytes / (seconds - hops * latency), "latency",
                     latency);
}

static double sum_of(int count, const double *values)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

void emit_profile(const Program *program, FILE *tally, const char *path)
{
    const Model *model = program->model;
    Profile profile = {program,
                       &program->tasks[RT_TRAIN],
                       .forward = NEW(permanent, double, model->n_nodes + 1),
                       .backward = NEW(permanent, double, model->n_nodes + 1),
                       .reducing = NEW(permanent, double, program->n_groups),
                       .gathering = NEW(permanent, double, program->n_groups),
                       .updated = count_updated(program)};
    read_tally(&profile, tally);
    json_t *update = profile.updated > 0 ? json_real(profile.once_a_step / profile.updated) : NULL;
    json_t *root = json_pack("{s:s, s:o*, s:{s:I, s:o*, s:o}}", "doc", SIGNATURE ".", "within_host",
                             link_json(&profile), "profile", "microbatch",
                             (json_int_t)model->settings.microbatch, "update", update, "nodes",
                             nodes_json(&profile));
    const char *text = json_text(root, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
    replace_files(1, &(File){.path = path, .text = format("%s\n", text)});
    printf("%s: a microbatch takes %s forward and %s backward; written to %s\n",
           printable(model->name), seconds_text(sum_of(model->n_nodes, profile.forward)),
           seconds_text(sum_of(model->n_nodes, profile.backward)), path);
}

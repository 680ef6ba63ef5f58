/* Sets up a stage process: takes its cores, meets the others, and makes room for its weights. */
#include "rtlib/process.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/cluster.h"
#include "rtlib/device.h"
#include "rtlib/threads.h"

static void add_stage(RtTeam *team, const RtProcess *process, int stage)
{
    int first = rt_first_rank(process->plan, stage);
    for (int rank = first; rank < first + process->plan->replicas[stage]; rank++) {
        if (rank == process->place.rank)
            team->self = team->size;
        team->ranks[team->size++] = rank;
    }
}

/* With no list, the stages are 0 to n_stages - 1. */
static RtTeam make_team(const RtProcess *process, int n_stages, const int *stages)
{
    RtTeam team = {.ranks = rt_allocate(process->place.n_ranks, sizeof(int)), .self = RT_NONE};
    for (int i = 0; i < n_stages; i++)
        add_stage(&team, process, stages ? stages[i] : i);
    return team;
}

static RtHolding make_holding(const RtProcess *process, const RtGroup *group)
{
    RtHolding holding = {.team = make_team(process, group->n_stages, group->stages)};
    if (holding.team.self == RT_NONE)
        return holding;
    int shards = group->sharded ? holding.team.size : 1;
    if (group->size % shards != 0)
        rt_fail("internal: group '%s' does not divide into %d shards", group->name, shards);
    int width = group->narrowed ? sizeof(uint16_t) : sizeof(float); /* so twins are aligned too */
    holding.stride = rt_device_aligned(group->size * width) / width;
    holding.shard_size = group->size / shards;
    holding.shard_start = holding.team.self % shards * holding.shard_size;
    return holding;
}

static int64_t moments_size(const RtProcess *process, int group)
{
    int moments = process->options->predict ? 0 : process->plan->groups[group].moments;
    int64_t bytes = moments * process->groups[group].shard_size * sizeof(float);
    return rt_device_aligned(bytes) / sizeof(float);
}

static void measure_groups(RtProcess *process)
{
    const RtPlan *plan = process->plan;
    process->groups = rt_allocate(plan->n_groups, sizeof *process->groups);
    for (int i = 0; i < plan->n_groups; i++) {
        process->groups[i] = make_holding(process, &plan->groups[i]);
        process->values_bytes +=
            (plan->groups[i].versions * process->groups[i].stride + moments_size(process, i)) *
            sizeof(float);
    }
}

static void hold_groups(RtProcess *process)
{
    const RtPlan *plan = process->plan;
    RtText purpose = {""};
    rt_text_append(&purpose, "holding the weights of stage %d", process->stage->index);
    float *next = process->values =
        rt_device_allocate(process, process->values_bytes, purpose.text);
    for (int i = 0; i < plan->n_groups; i++) {
        process->groups[i].values = rt_process_holds(process, i) ? next : NULL;
        next += plan->groups[i].versions * process->groups[i].stride;
        process->groups[i].moments = rt_process_holds(process, i) ? next : NULL;
        next += moments_size(process, i);
    }
}

void *rt_process_gather(const RtProcess *process, const void *own, int64_t size)
{
    char *all = rt_allocate(process->place.n_ranks, size);
    RT_ON_FAILURE(free, all);
    memcpy(all + process->place.rank * size, own, size);
    rt_all_gather(process->transport, &process->everyone, all, size);
    return all;
}

void rt_process_agree(RtProcess *process, uint64_t number, const char *what)
{
    if (!process->place.networked)
        return;
    uint64_t *numbers = rt_process_gather(process, &number, sizeof number);
    for (int rank = 1; rank < process->place.n_ranks; rank++)
        if (numbers[rank] != numbers[0])
            rt_fail("%s and %s differ in %s\n"
                    "  note: give every stage the same flags, and every host the same files",
                    rt_cluster_name(0).text, rt_cluster_name(rank).text, what);
    free(numbers);
}

void rt_process_tell(RtProcess *process, void *bytes, int64_t size)
{
    void *all = rt_process_gather(process, bytes, size);
    memcpy(bytes, all, size);
    free(all);
}

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static void agree_on_flags(RtProcess *process)
{
    const RtOptions *options = process->options;
    rt_process_agree(process, options->predict != NULL, "--predict");
    rt_process_agree(process, options->data.count > 0, "--data");
    rt_process_agree(process, options->eval_data.count > 0, "--eval-data");
    rt_process_agree(process, options->init != NULL, "--init");
    rt_process_agree(process, options->trace != NULL, "--trace");
    rt_process_agree(process, options->profile, "--profile");
    rt_process_agree(process, options->steps, "--steps");
    rt_process_agree(process, options->epochs, "--epochs");
    rt_process_agree(process, options->seed, "--seed");
    rt_process_agree(process, options->no_shuffle, "--no-shuffle");
    rt_process_agree(process, options->checkpoint != NULL, "--checkpoint");
    rt_process_agree(process, options->checkpoint_every, "--checkpoint-every");
    rt_process_agree(process, options->eval_every, "--eval-every");
    rt_process_agree(process, bits_of(options->lr), "--lr");
    rt_process_agree(process, bits_of(options->weight_decay), "--weight-decay");
    rt_process_agree(process, options->warmup, "--warmup");
    rt_process_agree(process, options->lr_decay, "--lr-decay");
    rt_process_agree(process, options->lr_decay_steps, "--lr-decay-steps");
    rt_process_agree(process, bits_of(options->min_lr), "--min-lr");
    rt_process_agree(process, bits_of(options->lr_factor), "--lr-factor");
}

void rt_process_open(RtProcess *process, const RtStage *stage, const RtOptions *options,
                     RtPlace place)
{
    bool own_cores = rt_threads_start(&place, options->threads);
    *process = (RtProcess){stage, stage->plan, options, place, .best_loss = INFINITY};
    process->transport = rt_transport_open(stage->plan, &place, own_cores);
    process->everyone = make_team(process, stage->plan->n_stages, NULL);
    process->replicas = make_team(process, 1, &stage->index);
    agree_on_flags(process);
    measure_groups(process);
    rt_device_open(process);
    hold_groups(process);
}

void rt_process_close(RtProcess *process)
{
    if (!process->transport)
        return;
    if (process->values)
        rt_device_free(process, process->values, process->values_bytes);
    rt_device_close(process);
    rt_transport_close(process->transport);
    for (int i = 0; process->groups && i < process->plan->n_groups; i++)
        free(process->groups[i].team.ranks);
    free(process->groups);
    free(process->best_path);
    free(process->everyone.ranks);
    free(process->replicas.ranks);
}

void rt_process_reset(RtProcess *process)
{
    rt_device_clear(process, process->values, process->values_bytes);
    process->updates = 0;
}

float *rt_process_version(const RtProcess *process, int group, int64_t updates)
{
    int versions = process->plan->groups[group].versions;
    const RtHolding *holding = &process->groups[group];
    return versions ? holding->values + updates % versions * holding->stride : NULL;
}

static void read_input(const RtFrame *frame, const RtInterlude *call)
{
    rt_device_read_input(frame, (int)call->number, call->to);
}

void rt_input(const RtFrame *frame, int input, void *values)
{
    rt_device_interlude(frame, (RtInterlude){read_input, input, .to = values});
}

static void add_replicas(const RtFrame *frame, const RtInterlude *call)
{
    rt_device_all_reduce(frame->process, &frame->process->replicas, call->to, call->number);
}

void rt_replica_mean(const RtFrame *frame, int64_t count, const float *values, float *mean)
{
    RtProcess *process = frame->process;
    if (mean != values)
        rt_device_copy(process, mean, values, count * sizeof *mean);
    if (process->replicas.size == 1)
        return;
    rt_device_interlude(frame, (RtInterlude){add_replicas, count, .to = mean});
    rt_device_divide(process, mean, count, process->replicas.size);
}

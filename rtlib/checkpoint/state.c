/* The layers of the state. */
#include "rtlib/checkpoint/state.h"

int rt_state_versions(const RtPlan *plan)
{
    int versions = 1;
    for (int i = 0; i < plan->n_groups; i++)
        versions = rt_most(versions, plan->groups[i].versions);
    return versions;
}

int rt_state_layers(const RtPlan *plan)
{
    return rt_state_versions(plan) + plan->optimizer.n_moments;
}

RtText rt_state_layer_name(const RtPlan *plan, int layer)
{
    int moment = layer - rt_state_versions(plan);
    RtText name = {""};
    if (moment >= 0)
        rt_text_append(&name, "%s", plan->optimizer.moments[moment]);
    else if (layer > 0)
        rt_text_append(&name, RT_STASHED "%d", layer);
    else
        rt_text_append(&name, "weights");
    return name;
}

bool rt_state_has(const RtPlan *plan, int layer, int group)
{
    int moment = layer - rt_state_versions(plan);
    return moment < 0 ? layer < plan->groups[group].versions : moment < plan->groups[group].moments;
}

float *rt_state_array(const RtProcess *process, int layer, int group, int64_t step)
{
    const RtHolding *holding = &process->groups[group];
    int moment = layer - rt_state_versions(process->plan);
    return moment < 0 ? rt_process_version(process, group, rt_most(step - layer, 0))
                      : holding->moments + moment * holding->shard_size;
}

int64_t rt_state_largest_bytes(const RtPlan *plan)
{
    int64_t largest = 0;
    for (int i = 0; i < plan->n_groups; i++)
        largest = rt_most(largest, plan->groups[i].size);
    return largest * sizeof(float);
}
